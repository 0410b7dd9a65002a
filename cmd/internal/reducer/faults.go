package reducer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
)

// scatterKinds has what to scatter for each of --storage-faults. What is named twice is drawn twice as often.
var scatterKinds = map[string][]string{
	"errors":    {"eio:write", "eio:write", "eio:sync", "eio:sync", "eio:read", "eio:allocate", "eio:punch", "short-write:write"},
	"full":      {"enospc:write", "enospc:write", "enospc:allocate", "enospc:create"},
	"writeback": {"writeback:sync", "writeback:sync"},
	"delay":     {"delay:read", "delay:write"},
}

// linkScatterKinds is the same for --link-faults.
var linkScatterKinds = map[string][]string{
	"cut":    {"cut-request:write", "cut-reply:write", "cut-reply:read"},
	"late":   {"late:write", "late:write"},
	"errors": {"500-before:write", "503-after:write", "503-before:read", "short-body:read"},
	"stall":  {"stall-request:write", "stall-reply:write", "stall-reply:read"},
}

// takesFaults reports whether anything below the server can be made to fail.
func (r Run) takesFaults() bool {
	s := r.Header.Settings
	return s.Storage != "" || len(s.DiskBytes) > 0 || len(s.Links) > 0
}

// scattered has a try give faults to random requests, in place of the storage's own draw. Those of a round that fails are then known.
func (r Run) scattered() Run {
	r.Recipe.Scripted, r.Recipe.Scatter = true, nil
	for _, name := range r.Header.Settings.StorageFaults {
		r.Recipe.Scatter = append(r.Recipe.Scatter, scatterKinds[name]...)
	}
	for _, name := range r.Header.Settings.LinkFaults {
		// A stall takes a second, in which a cut is tried a thousand times.
		if name != "stall" || !slices.Contains(r.Header.Settings.LinkFaults, "cut") {
			r.Recipe.Scatter = append(r.Recipe.Scatter, linkScatterKinds[name]...)
		}
	}
	if len(r.Recipe.Scatter) == 0 {
		r.Recipe.Scatter = scatterKinds["delay"]
	}
	return r
}

// inSeries sends one request at a time. A fault then always hits its own request, and few bugs of error paths need a race.
func (r Run) inSeries() Run {
	requests := r.Requests()
	for i := range requests {
		oneByOne(&requests[i], i)
	}
	r.Recipe.Unpaced = true
	return r.with(requests)
}

// Faults counts those that are given to requests.
func (r Run) Faults() (count int) {
	for i := range r.Ops {
		count += len(replaylog.LabelOf(&r.Ops[i].Call).Faults)
	}
	return count
}

// script replaces the storage's draw by no faults at all, or else by faults at fixed places.
func (r *reducer) script(ctx context.Context) {
	f := r.best()
	if !f.takesFaults() || f.Recipe.Scripted {
		return
	}
	run := f.with(f.Requests())
	run.Recipe.Scripted = true
	if r.fails(ctx, run) || f.Header.Has(formats.FeatureStorage) && r.fails(ctx, run.inSeries().scattered()) || r.costly() {
		return
	}
	r.fails(ctx, run.scattered())
}

// pinErrors is for a short run whose errors are still left to the draw, or to the outcome of a race. It reports whether
// it gave them places. That takes long tries: only one scattered round in dozens has the right fault on the right call.
func (r *reducer) pinErrors(ctx context.Context) bool {
	f := r.best()
	pinned := f.Recipe.Scripted && (f.Faults() == 0 || !f.races())
	if pinned || !f.takesFaults() || !f.Header.Has(formats.FeatureStorage) || f.requests > fewRequests || r.costly() {
		return false
	}
	requests := f.Requests()
	for i := range requests {
		setFaults(&requests[i], nil)
	}
	runs := []Run{f.with(requests).inSeries()}
	if !f.Recipe.Scripted {
		runs = append(runs, f.with(requests))
	}
	first := r.effort
	defer func() { r.effort = first }()
	for _, run := range runs {
		for r.effort = first; r.effort <= 4*maxEffort && ctx.Err() == nil; r.effort *= 2 {
			if r.fails(ctx, run.scattered()) {
				return true
			}
		}
	}
	return false
}

// noteFaults copies from a replay's log the errors that were injected during the run's requests. They are logged late, and so by another round's.
func (r *Run) noteFaults(log []byte) {
	if !r.Header.Has(formats.FeatureStorage) || len(r.Ops) > MaxReduced {
		return
	}
	for e := range eventsOf(bytes.NewReader(log)) {
		c, isCall := faultlog.CallOf(&e)
		e.TimeNs = c.UnixNs - r.Header.Started.UnixNano()
		if isCall && c.Failed() && slices.ContainsFunc(r.Ops, func(op formats.Operation) bool {
			return !isAction(op) && op.Call.TimeNs <= e.TimeNs && e.TimeNs <= op.Outcome.TimeNs
		}) {
			r.Notes = append(r.Notes, e)
		}
	}
}

// dropFaults keeps the injected faults that matter.
func (r *reducer) dropFaults(ctx context.Context) {
	if r.tryEach(ctx, func(op *formats.Operation, _ int) { setFaults(op, nil) }) {
		return
	}
	for n := r.best().Faults() - 1; n >= 0 && r.best().Faults() > 1 && ctx.Err() == nil; n-- {
		seen := 0
		r.tryEach(ctx, func(op *formats.Operation, _ int) {
			setFaults(op, slices.DeleteFunc(replaylog.LabelOf(&op.Call).Faults, func(faultlog.Call) bool {
				seen++
				return seen-1 == n
			}))
		})
	}
}

func setFaults(op *formats.Operation, faults []faultlog.Call) {
	if !isAction(*op) {
		op.Call.Detail = replaylog.Label{Faults: faults}.Detail()
	}
}

// fixCut replaces the draw of a power cut by the loss of all, or else by the very cut that failed.
func (r *reducer) fixCut(ctx context.Context) {
	const mostPieces = 64
	f := r.best()
	if !f.Recipe.Scripted || f.Recipe.Cut != nil {
		return
	}
	for _, note := range slices.Backward(f.Notes) {
		cut, isCut := faultlog.CutOf(&note)
		if !isCut {
			continue
		}
		run := f.with(f.Requests())
		if run.Recipe.Cut = (&faultlog.Cut{Style: faultlog.LoseAll}); r.fails(ctx, run) || len(cut.Dropped) > mostPieces {
			return
		}
		if cut.Style != faultlog.LoseListed {
			cut.Dropped = nil
		}
		run.Recipe.Cut = &cut
		r.fails(ctx, run)
		return
	}
}

// holdRace looks for delays below the server that make a race go wrong every time.
func (r *reducer) holdRace(ctx context.Context) bool {
	f := r.best()
	if !f.takesFaults() || f.Faults() > 0 || f.requests > fewRequests {
		return false
	}
	run := f.with(f.Requests())
	run.Recipe.Scripted, run.Recipe.Scatter = true, scatterKinds["delay"]
	if !r.fails(ctx, run) {
		return false
	}
	r.dropFaults(ctx)
	return true
}

// list replays a result until it fails, and tells the failing round together with the calls below the server.
func (r *reducer) list(ctx context.Context, result Result) []string {
	const tries = 3
	if len(result.Ops) == 0 || !result.NeedsStorage() {
		return nil
	}
	run := result.Run
	run.Recipe.ListCalls = true
	for range tries {
		log, findings := r.replayRun(ctx, run)
		if f := r.isolateAny(ctx, log, run, findings); f != nil {
			return listing(log, f)
		}
	}
	return nil
}

func listing(log []byte, f *failure) []string {
	const mostLines = 2000
	type line struct {
		at   time.Duration
		text string
	}
	var lines []line
	for _, e := range formats.Events(f.Ops) {
		text := f.Describe(e)
		if e.Phase != formats.Call {
			text = map[bool]string{true: "  done: ", false: "  failed: "}[e.Phase == formats.OK] + text
		}
		lines = append(lines, line{time.Duration(e.TimeNs), text})
	}
	lasted := lines[len(lines)-1].at
	for _, note := range f.Notes {
		if cut, isCut := faultlog.CutOf(&note); isCut {
			for _, piece := range cut.Dropped {
				lines = append(lines, line{time.Duration(note.TimeNs), "    below: the power cut dropped " + piece.String()})
			}
		}
	}
	for e := range eventsOf(bytes.NewReader(log)) {
		c, isCall := faultlog.CallOf(&e)
		if at := time.Unix(0, c.UnixNs).Sub(f.Header.Started); isCall && at >= 0 && at <= lasted {
			lines = append(lines, line{at, "    below: " + c.String()})
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var texts []string
	for _, l := range lines[max(len(lines)-mostLines, 0):] {
		texts = append(texts, fmt.Sprintf("%9.3f ms  %s", float64(l.at)/float64(time.Millisecond), l.text))
	}
	return texts
}
