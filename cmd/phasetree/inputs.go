package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phasetree/phasetree/internal/cli/recording"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// maxFaultsShown keeps a file of the wrong kind from filling the screen.
const maxFaultsShown = 10

// inputs reads the files of a command line.
type inputs struct {
	cmd   *cobra.Command
	names []string
	// backends names, by engine, the engine behind its records.
	backends map[string]string
	// copies holds, by name, the files that stand in for pipes.
	copies map[string]string
	faults int
	// quiet leaves faults to another pass over the same files.
	quiet bool
}

func (in *inputs) addFlags(cmd *cobra.Command) {
	in.backends = map[string]string{}
	for _, e := range all.Recorded {
		cmd.Flags().Func(e.Name+"-backend", e.Records.BackendUsage, func(backend string) error {
			in.backends[e.Name] = backend
			return e.Records.CheckBackend(backend)
		})
	}
}

// open checks all that can be checked before the first byte is read.
func (in *inputs) open(cmd *cobra.Command, args []string) error {
	in.cmd, in.names = cmd, args
	if len(args) == 0 {
		if file, ok := cmd.InOrStdin().(*os.File); ok && terminal.Is(file) {
			return fmt.Errorf("name at least one file, or pipe one in; see '%s --help'", cmd.CommandPath())
		}
		in.names = []string{"-"}
	}
	for _, name := range in.names {
		if name == "-" {
			continue
		}
		if strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") {
			return fmt.Errorf("only files are read, not URLs; pipe it in: curl URL | %s -", cmd.CommandPath())
		}
		if info, err := os.Stat(name); err != nil {
			return fmt.Errorf("cannot read %s: %w", terminal.Path(name), cause(err))
		} else if info.IsDir() {
			return fmt.Errorf("%s is a folder; name the files in it", terminal.Path(name))
		}
	}
	return nil
}

// cause drops the path that an error of the os package repeats unescaped.
func cause(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}

// read passes every document to take. Bad documents are reported and counted.
func (in *inputs) read(take func(recording.Document) error) error {
	for _, name := range in.names {
		if err := in.readFile(name, take); err != nil {
			return err
		}
	}
	return nil
}

func (in *inputs) openFile(name string) (io.ReadCloser, error) {
	path := cmp.Or(in.copies[name], name)
	if path == "-" {
		return io.NopCloser(in.cmd.InOrStdin()), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", terminal.Path(name), cause(err))
	}
	return file, nil
}

func (in *inputs) readFile(name string, take func(recording.Document) error) error {
	source, err := in.openFile(name)
	if err != nil {
		return err
	}
	defer source.Close()
	if name == "-" {
		name = "stdin"
	}
	progress := newProgress(in.cmd.ErrOrStderr(), name, source)
	defer progress.clear()
	reader := recording.Reader{
		Backends: in.backends,
		Take: func(doc recording.Document) error {
			progress.show(time.Now())
			return take(doc)
		},
		Fault: func(fault recording.Fault) {
			progress.clear()
			in.report(fault)
		},
	}
	return reader.Read(in.cmd.Context(), name, progress)
}

func (in *inputs) report(fault recording.Fault) {
	if in.quiet {
		return
	}
	if !fault.Expected {
		in.faults++
	}
	if in.faults <= maxFaultsShown {
		in.cmd.PrintErrln(fault.Error())
	}
}

// err fails the command, after it has done what it could, if any input was bad.
func (in *inputs) err() error {
	if in.faults == 0 {
		return nil
	}
	return fmt.Errorf("bad input was left out in %s", plural(in.faults, "place"))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
