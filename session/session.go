// Package session records one run and checks it as it grows, or replays a log
// any number of times. It is what the commands and the benchmarks have in common.
package session

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/logfile"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/sql"
	"github.com/stampede/stampede/spec"
)

// Session is a run, and what surrounds it. Only Run is needed.
type Session struct {
	Run spec.Run
	// Limits bound the checker's searches. What it is to judge comes from Run.
	Limits checker.Options
	// Inputs and Outputs are the caller's files and folders, which the run must not destroy.
	Inputs, Outputs []string
	// DiskDir, unless empty, is a folder in which the guest's disks are left as they survived.
	DiskDir string
	// Progress is a terminal on which to show the rate, and Notices gets warnings.
	Progress, Notices io.Writer
}

// Outcome is a log that was checked as it was recorded.
type Outcome struct {
	// Result.Log is the log's path. A temporary log is the caller's to remove.
	checker.Result
	// Err is the recorder's. With one, the verdict is not a pass.
	Err error
}

// Record runs the workload on a block device, and writes the log to a new file at path, or if that is empty to a
// temporary one. The end of ctx stops the recorder, and the checker goes on to the end of the log. An error means that there is no log.
func (s *Session) Record(ctx context.Context, path string) (Outcome, error) {
	return s.check(ctx, path, s.record)
}

// RecordSQL is Record for a database.
func (s *Session) RecordSQL(ctx context.Context, path string) (Outcome, error) {
	return s.check(ctx, path, func(ctx context.Context, log *os.File) error { return sql.RecordWith(ctx, log, s.Run, s.recorder(log)) })
}

// Replay is Record with the requests of the block log at old in place of a workload.
func (s *Session) Replay(ctx context.Context, old, path string) (Outcome, error) {
	outcome, err := s.check(ctx, path, func(ctx context.Context, log *os.File) error {
		requests, err := OpenToReplay(old)
		if err != nil {
			return err
		}
		defer requests.Close()
		reading := *s
		reading.Inputs = append([]string{old}, s.Inputs...)
		return reading.Send(ctx, requests, log)
	})
	if err == nil && outcome.Verdict == checker.Pass {
		s.doubtUsedVolume(ctx, old, &outcome.Result)
	}
	return outcome, err
}

// Replays is Replay so many times, or until ctx ends. path names the log of each, counted from 1.
func (s *Session) Replays(ctx context.Context, old string, times int, path func(number int) string) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		for number := 1; number <= times && ctx.Err() == nil; number++ {
			if !yield(s.Replay(ctx, old, path(number))) {
				return
			}
		}
	}
}

// CheckOptions are those under which the run's logs are judged.
func (s *Session) CheckOptions() checker.Options {
	o := s.Limits
	o.Contract, o.AllowUnstable, o.AllowUnzeroed = s.Run.Contract, s.Run.AllowUnstable, s.Run.AllowUnzeroed
	return o
}

func (s *Session) check(ctx context.Context, path string, record func(context.Context, *os.File) error) (Outcome, error) {
	log, err := logfile.CreateRecording(path)
	if err != nil {
		return Outcome{}, err
	}
	growing, err := os.Open(log.Name())
	if err != nil {
		return Outcome{}, errors.Join(err, log.Close())
	}
	recording, stopRecording := context.WithCancel(ctx)
	defer stopRecording()
	var recordErr error
	recorded := make(chan struct{})
	go func() {
		defer close(recorded)
		recordErr = errors.Join(record(recording, log), log.Close())
	}()
	o := s.CheckOptions()
	if !s.Run.KeepGoing {
		o.OnViolation = stopRecording
	}
	result := checker.CheckStream(context.WithoutCancel(ctx), log.Name(), follower{growing, recorded}, o)
	stopRecording()
	<-recorded
	info, err := growing.Stat()
	if err = errors.Join(err, growing.Close()); err != nil {
		return Outcome{}, errors.Join(recordErr, err)
	}
	if info.Size() == 0 && recordErr != nil {
		return Outcome{}, errors.Join(recordErr, os.Remove(log.Name()))
	}
	switch {
	case recordErr == nil, result.Verdict == checker.Violation:
	case result.Verdict == checker.Pass || !errors.Is(recordErr, recorder.ErrAborted):
		// The set-up was wrong, whatever was logged before that showed.
		result.Verdict, result.Reasons = checker.Invalid, []string{s.Run.Masker().Message(recordErr.Error())}
	}
	return Outcome{result, recordErr}, nil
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
