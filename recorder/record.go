package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/progress"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/workload"
)

// ErrAborted is wrapped by the error of a run that began and could not go on:
// a request hung, the target went away, or the log could not be written. What
// the log holds can still be checked, and is never a pass.
var ErrAborted = errors.New("the run ended early")

// Record runs a workload and writes its log to w. Cancelling ctx stops the run
// without an error, and closes the log properly. Unless an error wraps
// ErrAborted, it came before the first request.
//
// While it drives a block device or a file, Record raises GOMAXPROCS.
func Record(ctx context.Context, w io.Writer, o Options) error {
	o, err := o.withTargetDefaults().withWorkloadDefaults()
	if err != nil {
		return err
	}
	schedule := workload.Schedule{Seed: o.Seed, Ops: o.Ops, Duration: o.Duration, Crashes: o.Crashes}
	if o.Idle > 0 {
		schedule.Pauses, schedule.Pause = 1, o.Idle
	} else if o.Workload == mixed {
		schedule = schedule.Pausing()
	}
	play, blockBytes := workload.Mixed, int64(stamp.SectorBytes)
	if o.Workload == basic {
		play, blockBytes = workload.Basic, basicBlockBytes
	}
	return run(ctx, w, o, blockBytes, nil, func(e *drive.Engine, _ *journal.Journal) error { return play(e, schedule) })
}

// run is what Record and Replay share. fits, if not nil, may refuse the target before anything is written.
func run(ctx context.Context, w io.Writer, o Options, blockBytes int64, fits func(geometry) error, play func(*drive.Engine, *journal.Journal) error) error {
	if err := o.check(); err != nil {
		return err
	}
	if o.Target != targetMem && !nbd.IsURI(o.Target) {
		// A goroutine keeps its processor through a short system call. Without one
		// for each worker, no more requests would be in flight than there are cores.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), o.Workers+runtime.NumCPU())))
	}
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s, err := newSubject(o, w, blockBytes, abort)
	if err != nil {
		return err
	}
	d, g, err := s.open(running, o, blockBytes)
	if err != nil {
		return errors.Join(err, s.close())
	}
	runID := rand.Uint64()
	header := newHeader(o, d.Info(), g, runID)
	var writer formats.Writer
	if fits != nil {
		err = fits(g)
	}
	if err == nil {
		writer, err = formats.NewLogWriter(w, header)
	}
	if err != nil {
		return errors.Join(err, d.Close(), s.close())
	}

	log := journal.New(writer, header.Started)
	e := drive.New(running, drive.Config{
		Target: s, Device: d, Journal: log, Stamps: stamp.NewSource(runID), BlockBytes: g.blockBytes, Range: g.blocks,
		Workers: o.Workers, IOTimeout: o.IOTimeout,
	})
	hide := progress.Show(o.Progress, o.Ops, o.Duration+o.Idle, log.Calls)
	err = play(e, log)
	hide()
	err = s.finish(ctx, o, log, err)
	// The log comes first, because closing a sick target may hang.
	if logErr := log.Close(); logErr != nil {
		err = logErr
	}
	if err = errors.Join(err, closeWithin(closeTimeout, e, s)); err != nil {
		return fmt.Errorf("%w: %w", ErrAborted, err)
	}
	return nil
}

// finish notes in the log how the run ended, and returns the error to report.
func (s *subject) finish(ctx context.Context, o Options, log *journal.Journal, err error) error {
	if s.builtIn != nil && o.Fault != "" {
		log.Note(fmt.Sprintf("the fault fired %d times", s.builtIn.Fired()), 0)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		log.Note("the run was stopped before its end, so its final reads were not all made", 0)
		return nil
	}
	log.Note(redact(drive.Summary(err)), formats.Aborted)
	if s.external != nil {
		return s.external.Explain(err)
	}
	return err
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
