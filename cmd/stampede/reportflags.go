package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/spec"
)

// reportFlags say what becomes of results.
type reportFlags struct {
	json, verbose, allowInconclusive, keepAll bool
	htmlDir, junitFile, keepDir               string
	// judgeAnyway is for stored logs, whose violations a report that cannot be written must not hide.
	judgeAnyway bool
}

func (f *reportFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&f.json, "json", false, "print one line of JSON for each log")
	flags.Lookup("json").Annotations = map[string][]string{spec.Heading: {"Reports"}}
	flags.BoolVar(&f.verbose, "verbose", false, "print every figure that a verdict rests on")
	flags.StringVar(&f.htmlDir, "html", "", "write a self-contained report to index.html in this `FOLDER`")
	flags.StringVar(&f.junitFile, "junit", "", "write JUnit XML to this `FILE`")
	flags.BoolVar(&f.allowInconclusive, "allow-inconclusive", false, "turn exit code 3 into a warning and 0")
}

func (f *reportFlags) bindKeep(flags *pflag.FlagSet) {
	flags.StringVar(&f.keepDir, "keep", "", "store each failing or inconclusive log in this `FOLDER`, beside its expected verdict")
	flags.BoolVar(&f.keepAll, "keep-all", false, "with --keep, store logs of every verdict")
}

// start shows that every report can be written, so that a wrong path is found
// before a long run and not after it. It withdraws the last run's reports, which
// must not pass for this one's if it is killed.
func (f *reportFlags) start(cmd *cobra.Command, several bool) (*reporter, error) {
	if f.keepAll && f.keepDir == "" {
		return nil, usageError(cmd, errors.New("--keep-all needs --keep FOLDER"))
	}
	if err := f.guardJUnit(); err != nil {
		return nil, usageError(cmd, err)
	}
	if _, err := cmd.OutOrStdout().Write(nil); err != nil {
		return nil, fmt.Errorf("the result cannot be printed: %w", err)
	}
	r := &reporter{reportFlags: *f, cmd: cmd, several: several}
	for _, place := range []struct {
		flag, path string
		probe      func(string) error
	}{{"keep", f.keepDir, probeFolder}, {"html", f.htmlDir, probePages}, {"junit", f.junitFile, probeFile}} {
		if place.path == "" {
			continue
		}
		switch err := place.probe(place.path); {
		case err == nil:
		case f.judgeAnyway:
			r.note("Warning: --%s cannot write to %s: %v", place.flag, place.path, err)
		default:
			return nil, fmt.Errorf("--%s cannot write to %s: %w; name another place", place.flag, place.path, err)
		}
	}
	unfinished := checker.Result{Log: cmd.Name(), Verdict: checker.Inconclusive, Reasons: []string{"the command is still running, or was killed"}}
	r.try("withdraw the last reports", f.supersede(unfinished, false))
	return r, nil
}

// probeFolder makes a folder, and writes in it once.
func probeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".stampede-")
	if err != nil {
		return errors.Unwrap(err) // The probe's name would only confuse.
	}
	_, err = f.WriteString("\n")
	return errors.Join(errors.Unwrap(err), f.Close(), os.Remove(f.Name()))
}

func probePages(dir string) error {
	if err := probeFolder(dir); err != nil {
		return err
	}
	return probeFile(filepath.Join(dir, indexPage))
}

// probeFile leaves the file as it is.
func probeFile(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return probeFolder(filepath.Dir(path))
	case err != nil:
		return err
	case info.Mode()&fs.ModeNamedPipe != 0:
		return nil // Its reader would take the probe for the report.
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

// fileStart returns the first bytes of a regular file, and nothing for any other or on any trouble.
func fileStart(path string) []byte {
	const enoughBytes = 32 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, enoughBytes))
	return start
}

// guardJUnit keeps the report from replacing a log, as `--junit logs/*` would have it do.
func (f *reportFlags) guardJUnit() error {
	info, err := os.Stat(f.junitFile)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !bytes.HasPrefix(fileStart(f.junitFile), []byte("<")) {
		return fmt.Errorf("--junit takes the file to write, and %s exists and is not XML: name another", f.junitFile)
	}
	return nil
}

// supersede puts r in place of the reports that Stampede wrote earlier. With
// create, it also writes those that are missing from a folder that exists.
func (f *reportFlags) supersede(r checker.Result, create bool) (err error) {
	wanted := func(path string, ours func(string) bool) bool {
		_, fileErr := os.Stat(path)
		_, folderErr := os.Stat(filepath.Dir(path))
		return ours(path) || create && errors.Is(fileErr, fs.ErrNotExist) && folderErr == nil && !secret.InAddress(path)
	}
	if f.junitFile != "" && wanted(f.junitFile, isOurJUnit) {
		err = writeFile(f.junitFile, func(w io.Writer) error { return checker.WriteJUnit(w, []checker.Result{r}, false) })
	}
	if index := filepath.Join(f.htmlDir, indexPage); f.htmlDir != "" && wanted(index, isOurPage) {
		err = errors.Join(err, f.removePages(), writeFile(index, func(w io.Writer) error { return checker.Page{}.Write(w, r, nil) }))
	}
	return err
}

func isOurJUnit(path string) bool {
	return bytes.Contains(fileStart(path), []byte(`<testsuites name="stampede"`))
}

// reportFailure writes why a command gave no verdict to the reports that args
// ask for. It parses them anew, since a wrong flag ends the parser before the rest.
func reportFailure(cmd *cobra.Command, args []string, cause error) {
	if cmd.Flags().Lookup("junit") == nil {
		return
	}
	var f reportFlags
	if run, ok := errors.AsType[runError](cause); ok {
		f, cause = run.live.reports, errors.New(run.live.Run.Masker().Message(cause.Error()))
	}
	for _, flag := range givenFlags(args, cmd.Flags()) {
		switch flag.name {
		case "html":
			f.htmlDir = flag.value
		case "junit":
			f.junitFile = flag.value
		}
	}
	// The cause is on standard error already, and may be that these cannot be written.
	_ = f.supersede(invalid(cmd.Name(), cause), true)
}
