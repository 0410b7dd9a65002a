package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest"
	"github.com/stampede/stampede/spec"
)

// recorder lends a run what only an unprivileged program has.
func (s *Session) recorder(log io.Writer) recorder.Recorder {
	r := recorder.Recorder{Inputs: s.Inputs, Outputs: s.Outputs, Progress: s.Progress, Notices: s.Notices}
	if f, ok := log.(*os.File); ok {
		r.Outputs = append(slices.Clip(r.Outputs), f.Name())
	}
	r.Attach = func(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
		return guest.Attach(ctx, s.guestOptions(), socket)
	}
	return r
}

func (s *Session) record(ctx context.Context, log *os.File) error {
	if s.Run.InGuest() {
		return s.recordInGuest(ctx, spec.Record, guest.Command{Stdout: log})
	}
	return s.recorder(log).Record(ctx, log, s.Run)
}

// Send replays a block log, and writes the new log to w without checking it.
func (s *Session) Send(ctx context.Context, log formats.Reader, w io.Writer) error {
	if !s.Run.InGuest() {
		return s.recorder(w).Replay(ctx, w, log, s.Run)
	}
	var input bytes.Buffer
	copied, err := formats.NewLogWriter(&input, log.Header())
	if err == nil {
		err = formats.Copy(copied, log)
	}
	if err != nil && !errors.Is(err, formats.ErrCut) {
		return err
	}
	return s.recordInGuest(ctx, spec.Replay, guest.Command{Args: []string{"--replay", "-"}, Stdin: &input, Stdout: w})
}

func (s *Session) guestOptions() guest.Options {
	o := guest.Options{Kernel: s.Run.Kernel, Accel: s.Run.Accel, Files: s.Run.Copy, Notices: s.Notices}
	if info, err := os.Stat(s.Run.Base); err == nil && info.Mode().IsRegular() && !slices.Contains(o.Files, s.Run.Base) {
		o.Files = append(slices.Clip(o.Files), s.Run.Base)
	}
	return o
}

// recordInGuest boots a guest for each log, so that no run inherits a stuck device.
func (s *Session) recordInGuest(ctx context.Context, use spec.Use, c guest.Command) error {
	g, err := guest.Boot(ctx, s.guestOptions())
	if err != nil {
		return err
	}
	defer g.Close()
	run := s.Run
	run.Plan = spec.Plan{}
	c.Args, c.Env, c.Stderr = slices.Concat([]string{"stampede-record", "-o", "-"}, run.Args(use), c.Args), s.Run.Environment(), s.Notices
	switch exitCode, err := g.Run(ctx, c); {
	case err != nil:
		return fmt.Errorf("%w: %w", recorder.ErrAborted, err)
	case exitCode == 2:
		return errors.New("the recorder in the guest refused the run, for the reason on standard error")
	case exitCode != 0:
		return fmt.Errorf("%w: the recorder in the guest ended with exit code %d", recorder.ErrAborted, exitCode)
	}
	return nil
}
