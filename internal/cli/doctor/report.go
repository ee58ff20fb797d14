package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/view/terminal"
)

// Report is what was found at one address.
type Report struct {
	Address  string
	Problems int
	text     strings.Builder
}

// WriteTo prints the report.
func (r *Report) WriteTo(w io.Writer) (int64, error) {
	n, err := fmt.Fprintf(w, "%s\n%s", terminal.Text(r.Address), r.text.String())
	return int64(n), err
}

// add shows lines under a heading, and nothing if there are none. The lines
// must be safe to print.
func (r *Report) add(heading string, lines ...string) {
	for _, line := range lines {
		if line != "" {
			fmt.Fprintf(&r.text, "  %-9s %s\n", heading, line)
			heading = ""
		}
	}
}

func (r *Report) problem(what string, remedy ...string) {
	r.Problems++
	r.add("PROBLEM", what)
	r.add("remedy", remedy...)
}

// foreign makes a server's texts safe to print.
func foreign(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = terminal.Text(text)
	}
	return texts
}
