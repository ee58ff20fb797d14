//go:build e2e

package faults

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const (
	spansPerExport = 20
	// One span in this many is one that the backend never takes.
	badEvery = 2003
)

// ledger follows numbered spans from their sender to a backend that fails as it is told to.
type ledger struct {
	exports atomic.Uint64
	mu      sync.Mutex
	fault   func() testbed.Verdict
	acked   []uint64 // exports
	arrived map[uint64]bool
}

func (l *ledger) judge(_ context.Context, td ptrace.Traces) testbed.Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault != nil {
		if v := l.fault(); v.Code != codes.OK {
			return v
		}
	}
	var numbers []uint64
	for _, s := range testbed.Spans(td) {
		id := s.SpanID()
		n := binary.BigEndian.Uint64(id[:])
		if n%badEvery == 0 {
			return testbed.Verdict{Code: []codes.Code{codes.InvalidArgument, codes.Internal}[n%2]}
		}
		numbers = append(numbers, n)
	}
	for _, n := range numbers {
		l.arrived[n] = true
	}
	return testbed.Verdict{}
}

func (l *ledger) fail(fault func() testbed.Verdict) (mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = fault
	return func() { l.fail(nil) }
}

// send gives up on a refused export, so that only what was acknowledged is owed.
func (l *ledger) send(t *testing.T, send testbed.Sender) {
	t.Helper()
	export, td := l.exports.Add(1), ptrace.NewTraces()
	spans := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for i := range uint64(spansPerExport) {
		var id pcommon.TraceID
		binary.BigEndian.PutUint64(id[:], export*spansPerExport+i)
		s := spans.AppendEmpty()
		s.SetTraceID(id)
		s.SetSpanID(pcommon.SpanID(id[:8]))
		s.SetName(strings.Repeat("n", 300))
	}
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
	if err == nil {
		err = send(t.Context(), body)
	}
	if err != nil {
		assert.True(t, testbed.Retryable(err), "a refusal that is not retryable: %v", err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked = append(l.acked, export)
}

func (l *ledger) missing() (good, bad int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, export := range l.acked {
		for n := export * spansPerExport; n < (export+1)*spansPerExport; n++ {
			if n%badEvery == 0 {
				bad++
			} else if !l.arrived[n] {
				good++
			}
		}
	}
	return good, bad
}

// mixed is a collector under one fault after another.
type mixed struct {
	*gateway
	ledger
	random *rand.Rand
	disk   smallDisk
	lost   map[string]int // by reason, as earlier processes counted
	events map[string]int
}

var lostLines = map[string]*regexp.Regexp{
	"damaged": regexp.MustCompile(`queue is damaged.*"lost_spans": (\d+)`),
	"invalid": regexp.MustCompile(`refuses this one.*"lost_spans": (\d+)`),
}

func (m *mixed) logged(reason string) (spans int) {
	for _, match := range lostLines[reason].FindAllStringSubmatch(m.Log(), -1) {
		n, _ := strconv.Atoi(match[1]) // It is digits.
		spans += n
	}
	return spans
}

// stop ends the collector. Its counters end with it, so they are checked against its log, which is then added up.
func (m *mixed) stop(t *testing.T, signal syscall.Signal) {
	t.Helper()
	for reason := range lostLines {
		logged := m.logged(reason)
		testbed.Until(t, func(c *assert.CollectT) {
			assert.GreaterOrEqual(c, total(t.Context(), c, m.self, "otelcol_exporter_send_failed_spans", reason), float64(logged))
		})
	}
	began := time.Now()
	if code := m.Stop(signal); signal == syscall.SIGTERM {
		require.Zero(t, code)
		assert.Less(t, time.Since(began), 15*time.Second)
	}
	for reason := range lostLines {
		m.lost[reason] += m.logged(reason)
	}
	for _, match := range regexp.MustCompile(`"span_id": "(\w+)"`).FindAllStringSubmatch(m.Log(), -1) {
		n, err := strconv.ParseUint(match[1], 16, 64)
		require.NoError(t, err)
		assert.Zero(t, n%badEvery, "a good span was given up")
	}
}

func (m *mixed) damage(t *testing.T) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(string(m.disk), "*exporter_*"))
	require.NoError(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "damaged_") })
	if len(paths) == 0 {
		return
	}
	file, err := os.OpenFile(paths[m.random.IntN(len(paths))], os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	require.NoError(t, err)
	length := min(size, 1+m.random.Int64N(20_000))
	switch m.random.IntN(3) {
	case 0:
		err = file.Truncate(size - length)
	case 1:
		_, err = file.WriteAt(make([]byte, length), size-length)
	default:
		_, err = file.WriteAt([]byte(strings.Repeat("?", int(length))), m.random.Int64N(size-length+1))
	}
	require.NoError(t, err)
}

func (m *mixed) refuse() (mend func()) {
	verdicts := []testbed.Verdict{{Code: codes.Unauthenticated}, {Code: codes.Unimplemented}, {Code: codes.Unavailable}, {Code: codes.Internal},
		{Code: codes.InvalidArgument}, {Code: codes.ResourceExhausted}, {Code: codes.ResourceExhausted, RetryAfter: time.Second}}
	v, random := verdicts[m.random.IntN(len(verdicts))], rand.New(rand.NewPCG(m.random.Uint64(), 0))
	erratic := m.random.IntN(3) == 0
	return m.fail(func() testbed.Verdict {
		if erratic && random.IntN(2) == 0 {
			return testbed.Verdict{}
		}
		return v
	})
}

// stall leaves an upload half sent, and a gRPC connection silent.
func (m *mixed) stall(t *testing.T) (end func()) {
	t.Helper()
	upload, err := new(net.Dialer).DialContext(t.Context(), "tcp", m.http)
	require.NoError(t, err)
	_, err = io.WriteString(upload, "POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 1000\r\n\r\n{")
	require.NoError(t, err)
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", m.grpc)
	require.NoError(t, err)
	return func() { _, _ = upload.Close(), silent.Close() }
}

// round lays some faults over each other, and mends them.
func (m *mixed) round(t *testing.T, canFill bool) {
	t.Helper()
	happens := func(event string, percent int) bool {
		if m.random.IntN(100) >= percent {
			return false
		}
		m.events[event]++
		return true
	}
	pause := func() { time.Sleep(time.Duration(m.random.IntN(2000)) * time.Millisecond) }
	defer pause()
	if happens("refusals", 70) {
		defer m.refuse()()
	}
	pause()
	if canFill && happens("full disks", 35) {
		defer m.disk.fill(t)()
	}
	if happens("stalled senders", 35) {
		defer m.stall(t)()
	}
	pause()
	switch {
	case happens("kills", 45):
		m.stop(t, syscall.SIGKILL)
		if happens("damaged files", 60) {
			m.damage(t)
		}
		m.start(t)
	case happens("stops", 35):
		m.stop(t, syscall.SIGTERM)
		m.start(t)
	}
	pause()
}

// MIXED=20m gives the long form, and SEED another order of faults.
func TestMixedFaults(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SEED"), "1"), 10, 64)
	require.NoError(t, err)
	disk, noDisk := mountSmallDisk(t)
	if noDisk != nil {
		t.Log(noDisk)
	}
	m := &mixed{gateway: newGateway(t, "jaeger.yaml", "service::telemetry::logs::sampling::enabled=false"), random: rand.New(rand.NewPCG(seed, 0)), disk: disk, lost: map[string]int{}, events: map[string]int{}}
	m.arrived = map[uint64]bool{}
	testbed.Judge(m.judge).ServeGRPC(t, m.backend.address)
	m.start(t, "PHASETREE_DATA="+string(disk))

	sending, stop := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	defer senders.Wait()
	defer stop()
	for _, send := range []testbed.Sender{testbed.HTTPSender(t, m.http), testbed.GRPCSender(t, m.grpc)} {
		senders.Go(func() {
			for ; sending.Err() == nil; time.Sleep(50 * time.Millisecond) {
				m.ledger.send(t, send)
			}
		})
	}
	for end := time.Now().Add(lasting(t, "MIXED", 40*time.Second)); time.Now().Before(end); {
		m.round(t, noDisk == nil)
	}
	time.Sleep(time.Second) // A bad span is given up only once there is a good one to compare it with.
	stop()
	senders.Wait()
	testbed.Until(t, func(c *assert.CollectT) { assert.Zero(c, total(t.Context(), c, m.self, "otelcol_exporter_queue_size")) })
	m.stop(t, syscall.SIGTERM)

	good, bad := m.missing()
	for _, event := range slices.Sorted(maps.Keys(m.events)) {
		t.Log(m.events[event], event)
	}
	t.Logf("seed %d: %d spans acknowledged; %d good ones missing, %d counted as damaged; %d bad ones, %d counted as invalid",
		seed, len(m.acked)*spansPerExport, good, m.lost["damaged"], bad, m.lost["invalid"])
	assert.NotEmpty(t, m.acked)
	assert.LessOrEqual(t, good, m.lost["damaged"], "only damage may cost a good span")
	assert.LessOrEqual(t, good+bad, m.lost["damaged"]+m.lost["invalid"])
	// No damage is longer than 20 kB, which touches four exports.
	assert.LessOrEqual(t, good, 4*spansPerExport*m.events["damaged files"])
}
