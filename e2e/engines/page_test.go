//go:build e2e

package engines

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// section is the text of an engine's page from one heading to the next.
type section struct {
	t    *testing.T
	text string
}

func (l *lab) section(heading string) section {
	page, err := os.ReadFile(testbed.Path(l.t, "docs", "engines", l.engine+".md"))
	require.NoError(l.t, err)
	_, text, found := strings.Cut(string(page), "# "+heading+"\n")
	require.True(l.t, found, "the page has no heading %q", heading)
	text, _, _ = strings.Cut(text, "\n##")
	return section{l.t, text}
}

// block is the section's first code block in a language, or empty.
func (s section) block(language string) string {
	_, code, _ := strings.Cut(s.text, "```"+language+"\n")
	code, _, _ = strings.Cut(code, "```")
	return code
}

// command is the one shell command that holds a text, after the exports that precede it.
func (s section) command(holding string) string {
	var exports string
	var found []string
	for line := range strings.Lines(strings.ReplaceAll(s.block("sh"), "\\\n", "")) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "export "):
			exports += line + "; "
		case strings.Contains(line, holding):
			found = append(found, exports+line)
		}
	}
	require.Len(s.t, found, 1, "commands that hold %q in\n%s", holding, s.text)
	return found[0]
}

// makeVariable is what the section gives to `make run`, or empty.
func (s section) makeVariable(name string) string {
	if match := regexp.MustCompile(`make run .*\b` + name + `=(\S+)`).FindStringSubmatch(s.block("sh")); match != nil {
		return match[1]
	}
	return ""
}
