package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/recorder"
)

// A recordFunc writes one log. When ctx ends, it stops early and closes the log properly.
type recordFunc func(ctx context.Context, log io.Writer) error

// liveFlags are shared by the commands that record a log and check it as it grows.
type liveFlags struct {
	reports   reportFlags
	options   checker.Options
	output    string
	keepGoing bool
}

const outputUsage = "write the log to this new `FILE` (default a temporary one, removed after a pass)"

func (l *liveFlags) bind(flags *pflag.FlagSet) {
	flags.StringVarP(&l.output, "output", "o", "", outputUsage)
	l.bindReports(flags)
}

// bindBlock is bind for a command whose recording flags already hold -o.
func (l *liveFlags) bindBlock(cmd *cobra.Command) {
	cmd.Flags().Lookup("output").Usage = outputUsage
	l.bindReports(cmd.Flags())
	bindSearch(cmd, &l.options)
}

func (l *liveFlags) bindReports(flags *pflag.FlagSet) {
	l.reports.bind(flags)
	l.reports.bindKeep(flags)
	flags.BoolVar(&l.keepGoing, "keep-going", false, "record to the end, instead of stopping soon after the first violation")
}

// outputs lists where the log and the reports go, which the recorder must keep out of --storage.
func (l *liveFlags) outputs() []string {
	// Without -o the log is a file directly in the temporary folder.
	log := cmp.Or(l.output, filepath.Join(os.TempDir(), "stampede"+arrowSuffix))
	return slices.DeleteFunc([]string{log, l.reports.htmlDir, l.reports.junitFile, l.reports.keepDir}, func(path string) bool { return path == "" })
}

// recordAndCheck does one run, and returns the error that sets the exit code.
func (l *liveFlags) recordAndCheck(cmd *cobra.Command, record recordFunc) error {
	r, err := l.reports.start(cmd, false)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupt(cmd.Context())
	defer stop()
	if err := l.runOnce(ctx, r, l.output, record); err != nil {
		return err
	}
	return r.finish()
}

// runOnce adds one run to r. Its error means that there is no log to report.
func (l *liveFlags) runOnce(ctx context.Context, r *reporter, path string, record recordFunc) error {
	if path != "" && sameFile(path, r.junitFile) {
		return usageError(r.cmd, errors.New("-o and --junit name the same file"))
	}
	run, err := l.recordOnce(ctx, r.cmd, path, record)
	if err != nil {
		return err
	}
	if run.temporary {
		run.Log = r.cmd.Name()
	}
	r.add(run.checked)
	if run.err != nil {
		// A hung device or a dead server must not turn green.
		r.allowInconclusive = false
		complain(r.cmd, run.err)
	}
	return nil
}

func sameFile(a, b string) bool {
	a, errA := filepath.Abs(a)
	b, errB := filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

// A liveRun is a log that was checked as it was recorded.
type liveRun struct {
	checked
	// err is the recorder's. With one, the verdict is not a pass.
	err error
}

// recordOnce records and checks one log, in a temporary file if path is empty.
// Its error means that there is no log. The end of ctx stops the recorder, and
// the checker goes on to the end of the log.
func (l *liveFlags) recordOnce(ctx context.Context, cmd *cobra.Command, path string, record recordFunc) (liveRun, error) {
	log, err := createRunLog(cmd, path)
	if err != nil {
		return liveRun{}, err
	}
	growing, err := os.Open(log.Name())
	if err != nil {
		return liveRun{}, errors.Join(err, log.Close())
	}
	// Dying of a closed standard error would leave a device or a server behind.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	ctx, stopRecording := context.WithCancel(ctx)
	defer stopRecording()
	var recordErr error
	recorded := make(chan struct{})
	go func() {
		defer close(recorded)
		recordErr = errors.Join(record(ctx, log), log.Close())
	}()
	o := l.options
	if !l.keepGoing {
		o.OnViolation = stopRecording
	}
	result := checker.CheckStream(cmd.Context(), log.Name(), follower{growing, recorded}, o)
	stopRecording()
	<-recorded
	info, err := growing.Stat()
	if err = errors.Join(err, growing.Close()); err != nil {
		return liveRun{}, errors.Join(recordErr, err)
	}
	if info.Size() == 0 && recordErr != nil {
		return liveRun{}, errors.Join(recordErr, os.Remove(log.Name()))
	}
	switch {
	case recordErr == nil, result.Verdict == checker.Violation:
	case result.Verdict == checker.Pass || !errors.Is(recordErr, recorder.ErrAborted):
		// The set-up was wrong, whatever was logged before that showed.
		result.Verdict, result.Reasons = checker.Invalid, []string{maskPasswords(recordErr.Error(), os.Args)}
	}
	c := checked{Result: result, path: log.Name(), options: l.options, temporary: path == "" && result.Verdict == checker.Pass, args: os.Args}
	return liveRun{c, recordErr}, nil
}

func createRunLog(cmd *cobra.Command, path string) (*os.File, error) {
	switch {
	case path == "":
		return os.CreateTemp("", "stampede-*"+arrowSuffix)
	case path == standardStream:
		return nil, usageError(cmd, errors.New("standard output holds the result: name a file with -o, or pipe from stampede-record"))
	case filepath.Ext(path) == ".jsonl":
		return nil, usageError(cmd, fmt.Errorf("a run writes compressed Arrow: name it NAME%s, and use convert for JSON Lines", arrowSuffix))
	}
	return createLog(path)
}

// A follower reads a file that is still being written. Through a file, unlike
// a pipe, a slow checker never holds the recorder back and so changes its races.
type follower struct {
	file    *os.File
	written <-chan struct{}
}

func (f follower) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

func (f follower) Read(p []byte) (int, error) {
	const pollInterval = 20 * time.Millisecond
	for {
		if n, err := f.file.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		select {
		case <-f.written:
			return f.file.Read(p)
		case <-time.After(pollInterval):
		}
	}
}
