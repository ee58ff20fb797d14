package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// File is where the page goes, as the value of a flag. It is empty if no page was asked for.
type File string

func (f File) String() string { return string(f) }

// Type names the value in a command's help.
func (File) Type() string { return "FILE" }

// Set finds the likely mistakes before a long input is read.
func (f *File) Set(path string) error {
	if path == "" || strings.HasPrefix(path, "-") {
		return errors.New("name the file to write, as in --html report.html")
	}
	if dir, err := os.Stat(filepath.Dir(path)); err != nil || !dir.IsDir() {
		return errors.New("there is no such folder; make it first")
	}
	// With the name forgotten, the flag takes the first recording as its value.
	isPage := strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".htm")
	if old, err := os.Stat(path); err == nil && (old.IsDir() || old.Size() > 0 && !isPage) {
		return errors.New("it exists and is no .html file; name the file to write, as in --html report.html")
	}
	*f = File(path)
	return nil
}

// Write writes the page, if one was asked for. Its readers do not see the terminal,
// so it tells them of any fault in the input.
func (f File) Write(report *explain.Report, table *explain.Table, fault error) error {
	if f == "" {
		return nil
	}
	page, err := render(report, table, fault)
	if err == nil {
		err = os.WriteFile(string(f), page, 0o666)
	}
	if err != nil {
		return fmt.Errorf("--html: %s", terminal.Path(err.Error()))
	}
	return nil
}
