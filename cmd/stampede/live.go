package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

// live is a command that records logs and checks them as they grow.
type live struct {
	session.Session
	cmd     *cobra.Command
	use     spec.Use
	plan    planFlags
	reports reportFlags
	output  string
}

// bindLive gives cmd the flags of a run. action gets a ctx that ends at the first Ctrl-C.
func bindLive(cmd *cobra.Command, use spec.Use, action func(ctx context.Context, l *live, args []string) error) *live {
	l, flags := &live{cmd: cmd, use: use}, cmd.Flags()
	flags.StringVarP(&l.output, "output", "o", "", "write the log to this new `FILE` (default a temporary one, removed after a pass)")
	l.plan.bind(cmd)
	recordflags.Bind(cmd, &l.Run, use|spec.Unprivileged)
	if use != spec.RecordSQL {
		bindSearch(cmd, &l.Limits)
	}
	l.reports.bind(flags)
	l.reports.bindKeep(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ctx, stop := interrupt.Context(cmd.Context())
		defer stop()
		err := l.prepare()
		if err == nil {
			err = action(ctx, l, args)
		}
		if err != nil {
			return runError{err, l}
		}
		return nil
	}
	return l
}

// A runError may repeat the run's commands, which no report may hold.
type runError struct {
	error
	live *live
}

func (e runError) Unwrap() error { return e.error }

// prepare follows the parsing of the flags.
func (l *live) prepare() error {
	if err := l.plan.apply(l.cmd, &l.Run, l.use); err != nil {
		return err
	}
	l.Outputs = slices.DeleteFunc([]string{l.reports.htmlDir, l.reports.junitFile, l.reports.keepDir}, func(path string) bool { return path == "" })
	l.Progress, l.Notices = recordflags.Progress(), l.cmd.ErrOrStderr()
	switch {
	case l.output == standardStream:
		return usageError(l.cmd, errors.New("standard output holds the result: name a file with -o, or pipe from stampede-record"))
	case l.output != "" && sameFile(l.output, l.reports.junitFile):
		return usageError(l.cmd, errors.New("-o and --junit name the same file"))
	case l.use == spec.Record:
		return recordflags.ApplyEnvironment(l.cmd.Flags(), &l.Run)
	}
	return nil
}

func sameFile(a, b string) bool {
	a, errA := filepath.Abs(a)
	b, errB := filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

// once does one run, and returns the error that sets the exit code.
func (l *live) once(ctx context.Context, record func(ctx context.Context, path string) (session.Outcome, error)) error {
	r, err := l.reports.start(l.cmd, false)
	if err != nil {
		return err
	}
	if r.keepDir != "" && len(l.Run.DiskBytes) > 0 {
		if l.DiskDir, err = makeDiskDir(r.keepDir); err != nil {
			return err
		}
	}
	outcome, err := record(ctx, l.output)
	if err != nil {
		return errors.Join(err, os.RemoveAll(l.DiskDir))
	}
	l.report(r, outcome)
	if l.DiskDir != "" && (r.keepAll || outcome.Verdict != checker.Pass) {
		r.note("Kept the guest's disks in %s", l.DiskDir)
	} else {
		r.try("remove the guest's disks", os.RemoveAll(l.DiskDir))
	}
	return r.finish()
}

// makeDiskDir has the disks made where they are to be kept, since they may be too large to copy.
func makeDiskDir(keepDir string) (string, error) {
	if err := os.MkdirAll(keepDir, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(keepDir, "disks-")
}

func (l *live) report(r *reporter, outcome session.Outcome) {
	c := l.checked(outcome.Result)
	if c.temporary = l.output == "" && c.Verdict == checker.Pass; c.temporary {
		c.Log = l.cmd.Name()
	}
	r.add(c)
	r.recorderFailed(outcome)
}

// checked is the result of a log that this command has just made.
func (l *live) checked(result checker.Result) checked {
	return checked{Result: result, path: result.Log, options: l.CheckOptions(), commandLine: l.Run.CommandLine(l.use)}
}
