package session

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest"
	"github.com/stampede/stampede/recorder/link"
)

// recorder lends a run what only an unprivileged program has.
func (s *Session) recorder(log io.Writer) recorder.Recorder {
	r := recorder.Recorder{Inputs: s.Inputs, Outputs: s.Outputs, DiskDir: s.DiskDir, Progress: s.Progress, Notices: s.Notices, NewLinks: link.New}
	if f, ok := log.(*os.File); ok {
		r.Outputs = append(slices.Clip(r.Outputs), f.Name())
	}
	r.Hypervisor = guest.New(guest.Options{Kernel: s.Run.Kernel, Accel: s.Run.Accel, Files: s.Run.Copy, Notices: s.Notices})
	return r
}

func (s *Session) record(ctx context.Context, log *os.File) error {
	return s.recorder(log).Record(ctx, log, s.Run)
}

// Send replays a block log, and writes the new log to w without checking it.
func (s *Session) Send(ctx context.Context, log formats.Reader, w io.Writer) error {
	return s.recorder(w).Replay(ctx, w, log, s.Run)
}
