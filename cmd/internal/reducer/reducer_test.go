package reducer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/spec"
)

func check(t *testing.T, log []byte) []checker.Finding {
	t.Helper()
	return checker.CheckStream(t.Context(), "log", bytes.NewReader(log), checker.Options{}).Findings
}

func onDisk(fault string) func(context.Context, formats.Reader, io.Writer) error {
	return func(ctx context.Context, log formats.Reader, w io.Writer) error {
		return recorder.Replay(ctx, w, log, spec.Run{Target: spec.TargetMem, Fault: fault})
	}
}

// failing records a run of the built-in disk, and returns the options that reduce it.
func failing(t *testing.T, run spec.Run) Options {
	t.Helper()
	run.Target, run.Workload, run.Ops, run.Seed, run.SizeBytes = spec.TargetMem, spec.Mixed, 1500, 1, 64<<20
	var log bytes.Buffer
	if err := recorder.Record(t.Context(), &log, run); err != nil {
		t.Fatal(err)
	}
	findings := check(t, log.Bytes())
	if len(findings) == 0 {
		t.Fatal("the run passed")
	}
	return Options{
		Open:     func() (formats.Reader, error) { return formats.NewLogReader(bytes.NewReader(log.Bytes())) },
		Findings: findings, Replay: onDisk(run.Fault), Time: 10 * time.Minute, Replays: 2, Progress: func(int, int) {},
	}
}

// stopAfter ends a reduction by its tries, and not by the clock.
func stopAfter(t *testing.T, tries int, o *Options) context.Context {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	replay := o.Replay
	o.Replay = func(ctx context.Context, log formats.Reader, w io.Writer) error {
		if tries--; tries < 0 {
			stop()
		}
		return replay(ctx, log, w)
	}
	return ctx
}

func TestOneCrashIsLeftOfManyActions(t *testing.T) {
	result, err := Reduce(t.Context(), failing(t, spec.Run{Fault: "flush-ignored", Crashes: 6, Act: true}))
	if err != nil || !result.Reduced() || result.Failed != 2 || result.Actions() != 1 || len(result.Requests()) > goal {
		t.Fatalf("%v: failed %d of %d:\n%s", err, result.Failed, result.Replays, strings.Join(result.Steps(), "\n"))
	}
	encoded, err := result.Encode()
	if findings := check(t, encoded); err != nil || len(findings) == 0 || findings[0].Rule != "not-durable" {
		t.Errorf("the reduced run has the findings %+v: %v", findings, err)
	}
}

func TestAFailureThatOnlyTheWholeLogShowsIsKeptAndNotCalledReduced(t *testing.T) {
	o := failing(t, spec.Run{Fault: "zero-spill"})
	o.Replay = func(ctx context.Context, log formats.Reader, w io.Writer) error {
		if log.Header().Settings.ReducedFrom != "" {
			return onDisk("")(ctx, log, w)
		}
		return onDisk("zero-spill")(ctx, log, w)
	}
	ctx, stop := context.WithCancel(t.Context())
	o.Progress = func(int, int) { stop() }
	result, err := Reduce(ctx, o)
	if err != nil || result.Reduced() || len(result.Ops) > 0 || result.Failed != 1 || result.Replays != 1 || result.Tries < 2 {
		t.Errorf("%v: %d requests failed %d of %d times, in %d tries", err, len(result.Ops), result.Failed, result.Replays, result.Tries)
	}
}

func TestAnotherBugIsNotTakenForTheOne(t *testing.T) {
	o := failing(t, spec.Run{Fault: "zero-spill"})
	o.Findings = slices.DeleteFunc(o.Findings, func(f checker.Finding) bool { return !sameBug(f, checker.Finding{Rule: "lost"}) })
	o.Replay = onDisk("short-read:chunk=512")
	result, err := Reduce(stopAfter(t, 4, &o), o)
	if !errors.Is(err, ErrGone) || result.Tries != 5 {
		t.Errorf("%v, after %d tries: %s", err, result.Tries, result.Finding.Rule)
	}
}

func TestDeathsAreOneBugOnlyUnderOneTitle(t *testing.T) {
	death := func(title string) checker.Finding {
		return checker.Finding{Rule: "server-died", Title: title, Note: &formats.Event{}}
	}
	lost, torn := checker.Finding{Rule: "lost"}, checker.Finding{Rule: "torn"}
	for _, c := range []struct {
		replay, bug checker.Finding
		want        bool
	}{{death("a"), death("a"), true}, {death("a"), death("b"), false}, {lost, death("a"), false}, {death("a"), lost, false}, {torn, lost, true}} {
		if got := Shows([]checker.Finding{c.replay}, c.bug); got != c.want {
			t.Errorf("%s %q shows %s %q: %v", c.replay.Rule, c.replay.Title, c.bug.Rule, c.bug.Title, got)
		}
	}
}

// leakyDisk drops the writes to one of its blocks.
type leakyDisk struct{ blocks sync.Map }

func (d *leakyDisk) WriteAt(p []byte, offset int64) (int, error) {
	if offset != 7*int64(len(p)) {
		d.blocks.Store(offset, bytes.Clone(p))
	}
	return len(p), nil
}

func (d *leakyDisk) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	if block, written := d.blocks.Load(offset); written {
		copy(p, block.([]byte))
	}
	return len(p), nil
}

// A guest boots for each try, so it must not take one for each request.
func TestThinningDropsManyRequestsInOneTry(t *testing.T) {
	var log bytes.Buffer
	if err := recorder.Record(t.Context(), &log, spec.Run{Backend: &leakyDisk{}, SizeBytes: 1 << 20, Workload: spec.Basic, Ops: 2000, Workers: 1, Seed: 1}); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r := &reducer{stop: func(err error) { t.Error(err) }, wanted: check(t, log.Bytes())[:1], from: "test", effort: 1, onePlace: true, o: Options{
		Open: func() (formats.Reader, error) { return formats.NewLogReader(bytes.NewReader(log.Bytes())) },
		Replay: func(ctx context.Context, log formats.Reader, w io.Writer) error {
			return recorder.Replay(ctx, w, log, spec.Run{Backend: &leakyDisk{}, SizeBytes: 1 << 20})
		},
		Time: 10 * time.Minute,
	}}
	originals, err := r.readOriginals()
	if err != nil {
		t.Fatal(err)
	}
	r.failures = originals
	r.best().Recipe.Unpaced = true
	long := r.best().requests
	r.o.Progress = func(requests, _ int) {
		if requests <= long/4 {
			stop()
		}
	}
	// The parts are random, so one call may find none that fails.
	for ctx.Err() == nil && r.tries < long/3 {
		r.thin(ctx)
	}
	if long < 60 || r.best().requests > long/4 {
		t.Errorf("%d tries left %d requests of %d", r.tries, r.best().requests, long)
	}
}
