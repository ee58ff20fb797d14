// Package terminal prepares text for a person's screen.
package terminal

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/term"
)

// maxText keeps one absurd name from flooding the screen.
const maxText = 120

// Text makes a name from outside safe to print: escape codes, line breaks and
// other unprintable characters are spelled out, and a long one is cut.
func Text(s string) string {
	out := make([]byte, 0, min(len(s), maxText))
	for i, r := range s {
		switch {
		case i >= maxText:
			return string(out) + "…"
		case strconv.IsGraphic(r):
			out = append(out, string(r)...)
		default:
			quoted := strconv.QuoteRuneToASCII(r)
			out = append(out, quoted[1:len(quoted)-1]...)
		}
	}
	return string(out)
}

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Color reports whether w should get colour.
func Color(w io.Writer) bool {
	return Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
