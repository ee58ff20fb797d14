package main

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/phasetree/phasetree/internal/view/terminal"
)

// progress shows how far an input has been read, once that takes a while. It counts a file's bytes.
type progress struct {
	source   io.Reader
	read     atomic.Int64
	size     int64 // 0 if unknown
	name     string
	out      io.Writer
	rewrites bool // the line, as only a terminal can
	due      time.Time
	shown    bool
}

func newProgress(out io.Writer, name string, source io.Reader) *progress {
	p := &progress{source: source, name: terminal.Text(name), out: out, rewrites: terminal.Is(out), due: time.Now().Add(time.Second)}
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			p.size = info.Size()
		}
	}
	return p
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	p.read.Add(int64(n))
	return n, err
}

func (p *progress) showBytes(now time.Time) {
	if now.Before(p.due) {
		return
	}
	read := p.read.Load()
	line := fmt.Sprintf("%d MB", read/1e6)
	if p.size > 0 {
		line += fmt.Sprintf(" of %d (%d%%)", p.size/1e6, 100*read/p.size)
	}
	p.show(now, line)
}

func (p *progress) show(now time.Time, state string) {
	if now.Before(p.due) {
		return
	}
	line := p.name + ": " + state
	if p.rewrites {
		fmt.Fprint(p.out, "\r", line, "\x1b[K")
		p.due, p.shown = now.Add(200*time.Millisecond), true
	} else {
		fmt.Fprintln(p.out, line)
		p.due = now.Add(5 * time.Second)
	}
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.shown = false
	}
}
