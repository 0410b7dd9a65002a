package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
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
// The end of ctx stops the recorder, and the checker goes on to the end of the log.
func (l *liveFlags) runOnce(ctx context.Context, r *reporter, path string, record recordFunc) error {
	log, err := createRunLog(r.cmd, path)
	if err != nil {
		return err
	}
	growing, err := os.Open(log.Name())
	if err != nil {
		return errors.Join(err, log.Close())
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
	result := checker.CheckStream(r.cmd.Context(), log.Name(), follower{growing, recorded}, o)
	stopRecording()
	<-recorded
	info, err := growing.Stat()
	if err = errors.Join(err, growing.Close()); err != nil {
		return errors.Join(recordErr, err)
	}
	if info.Size() == 0 && recordErr != nil {
		return errors.Join(recordErr, os.Remove(log.Name()))
	}
	disposable := path == "" && result.Verdict == checker.Pass && recordErr == nil
	if disposable {
		result.Log = r.cmd.Name()
	}
	r.add(checked{Result: result, path: log.Name(), options: l.options})
	switch {
	case recordErr != nil && result.Verdict == checker.Pass:
		r.try("the run failed", recordErr)
	case recordErr != nil:
		// A hung device or a dead server must not turn green.
		r.allowInconclusive = false
		complain(r.cmd, recordErr)
	case disposable:
		r.try("remove the temporary log", os.Remove(log.Name()))
	}
	return nil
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
