package testbed

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// CPU is the processor time that the program has used. While it runs, this needs Linux.
func (p *Process) CPU(tb testing.TB) time.Duration {
	tb.Helper()
	if p.Exited() {
		return p.Cmd.ProcessState.UserTime() + p.Cmd.ProcessState.SystemTime()
	}
	stat := p.proc(tb, "stat")
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	var user, system time.Duration
	_, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	require.NoError(tb, err)
	return (user + system) * 10 * time.Millisecond
}

// PeakMiB is the most memory that the running program has had resident. It needs Linux.
func (p *Process) PeakMiB(tb testing.TB) float64 {
	tb.Helper()
	kB, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(p.proc(tb, "status"))[1], 64)
	require.NoError(tb, err)
	return kB / 1024
}

func (p *Process) proc(tb testing.TB, name string) string {
	tb.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Cmd.Process.Pid, name))
	require.NoError(tb, err)
	return string(text)
}
