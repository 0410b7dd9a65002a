package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/progress"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/recorder/internal/workload"
	"github.com/stampede/stampede/spec"
)

// ErrAborted is wrapped by the error of a run that began and could not go on:
// a request hung, the target went away, or the log could not be written. What
// the log holds can still be checked, and is never a pass.
var ErrAborted = errors.New("the run ended early")

// ErrWindUp has a run skip to its final reads, after which it can pass, if it is the cause of its context's end.
var ErrWindUp = drive.ErrWindUp

// Record runs a workload and writes its log to w. Cancelling ctx stops the run
// without an error, and closes the log properly, which is then no pass. An error that does not wrap
// ErrAborted is a mistake in o. It comes before the first request, unless only the
// run can show it, as with a further path that leads to another volume.
//
// While it drives a block device or a file without io_uring, Record raises GOMAXPROCS.
func Record(ctx context.Context, w io.Writer, o Options) error { return Recorder{}.Record(ctx, w, o) }

// Record is the function Record, with what r lends it.
func (r Recorder) Record(ctx context.Context, w io.Writer, given Options) (err error) {
	o := job{Recorder: r, given: given, use: spec.Record}
	if o.Run, err = given.Resolve(o.use); err != nil {
		return err
	} else if err := o.checkFaultCanShow(); err != nil {
		return err
	}
	schedule := workload.Schedule{Seed: o.Seed, Ops: o.Ops, Duration: o.Duration, Depth: o.usualDepth()}
	if o.Idle > 0 {
		schedule.Pauses, schedule.Pause = 1, o.Idle
	} else if o.Workload == spec.Mixed {
		schedule = schedule.Pausing()
	}
	play, blockBytes := workload.Mixed, int64(stamp.SectorBytes)
	if o.Workload == spec.Basic {
		play, blockBytes, o.unused = workload.Basic, basicBlockBytes, []string{skipExtents}
	}
	return run(ctx, w, o, blockBytes, nil, func(e *drive.Engine, plan action.Plan, _ *journal.Journal) error {
		schedule.Plan = plan
		return play(e, schedule)
	})
}

// player sends a run's requests, and begins its actions.
type player func(*drive.Engine, action.Plan, *journal.Journal) error

// run is what Record and Replay share. fits, if not nil, may refuse the target before anything is written.
func run(ctx context.Context, w io.Writer, o job, blockBytes int64, fits func(geometry) error, play player) error {
	if err := o.checkBackend(); err != nil {
		return err
	}
	s, err := newSubject(o, w, blockBytes)
	if err != nil {
		return err
	}
	paths, err := s.start(ctx, o)
	if err != nil {
		return errors.Join(s.failedToStart(w, o, err), s.close())
	}
	var log *journal.Journal
	g, err := measure(o, paths, blockBytes)
	if err == nil && fits != nil {
		err = fits(g)
	}
	if err == nil {
		log, err = journal.Create(w, newHeader(o, s, g), o.Masker().Message)
	}
	if err != nil {
		return errors.Join(err, volume.CloseAll(paths), s.close())
	}

	e := drive.New(ctx, drive.Config{
		Target: s.Target, Service: s.service, Paths: paths, Info: g.info, Journal: log, Stamps: s.stamps, Base: s.base,
		BlockBytes: g.blockBytes, Range: g.blocks, Grows: o.grows(), Workers: o.Workers, IOTimeout: o.IOTimeout, Seed: o.Seed, WindsUp: o.use == spec.Record,
	})
	lookAtKernel := s.watchKernel(log)
	hide := progress.Show(o.Progress, o.Ops, o.Duration+o.Idle, log.Calls)
	if err = e.ProvePaths(); err == nil {
		err = play(e, s.plan, log)
	}
	err = cmp.Or(err, e.Finish())
	hide()
	err = s.finish(ctx, o, log, lookAtKernel(err))
	// The log is to say how the server ended.
	closeErr := closeWithin(closeTimeout, e, s)
	err = errors.Join(cmp.Or(log.Close(), err), closeErr)
	if _, mistake := errors.AsType[drive.SetupError](err); err == nil || mistake {
		return err
	}
	return fmt.Errorf("%w: %w", ErrAborted, err)
}

// finish notes in the log how the run ended, and returns the error to report.
func (s *subject) finish(ctx context.Context, o job, log *journal.Journal, err error) error {
	if o.Fault != "" {
		if count, err := s.backend.Fired(); err == nil {
			log.Note(fmt.Sprintf("the fault fired %d times", count), 0)
		}
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		action.NoteStop(log)
		return nil
	}
	if other, ok := errors.AsType[*drive.OtherVolumeError](err); ok {
		err = fmt.Errorf("%s: %w", o.routes()[other.Path], err)
	}
	return s.service.NoteAbort(log, err)
}

// closeTimeout is well above the deadlines of the targets themselves. It is for a backend that never returns.
const closeTimeout = 20 * time.Second

func closeWithin(timeout time.Duration, e *drive.Engine, s *subject) error {
	closed := make(chan error, 1)
	go func() { closed <- errors.Join(e.Close(), s.close()) }()
	select {
	case err := <-closed:
		return err
	case <-time.After(timeout):
		return fmt.Errorf("the target did not close within %v", timeout)
	}
}
