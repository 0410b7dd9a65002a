package reducer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder"
)

// maxRefusals in a row end a reduction. A target that refuses the very first try ends it at once.
const maxRefusals = 3

// fails tries a run, and makes what it sent the best so far if that shows the bug.
func (r *reducer) fails(ctx context.Context, run Run) bool {
	if !slices.ContainsFunc(run.Ops, func(op formats.Operation) bool { return op.Call.Count > 0 }) {
		return false
	}
	run = r.plan(run, r.effort)
	f := r.try(ctx, run)
	if f == nil {
		return false
	}
	// One lucky try after another would end in a run that hardly ever fails.
	lucky := f.count < 2 && len(r.failures) > 0 && f.requests <= fewRequests && !r.costly()
	run.Recipe.Places = f.Recipe.Places
	if f.Faults() > 0 && (len(run.Recipe.Scatter) > 0 || f.races()) {
		// The faults of one round may have done their harm in another, and in a race they may have hit another request.
		run, lucky = r.plan(f.with(f.Requests()), r.effort), true
	}
	if lucky && r.try(ctx, run) == nil {
		return false
	}
	r.accept(f)
	return true
}

// try replays a run once, to its end. It returns the round that showed the bug, if one did.
func (r *reducer) try(ctx context.Context, run Run) *failure {
	// The bug may well wreck the image, and then every read fails.
	run.Recipe.NoRetries = !slices.ContainsFunc(r.wanted, func(f checker.Finding) bool { return f.Rule == "unreadable" })
	sent, err := run.open()
	if err != nil {
		r.stop(err)
		return nil
	}
	defer sent.Close()
	replaying := ctx
	if run.Recipe.Rounds > 1 && r.startUp > 0 && !slices.ContainsFunc(r.wanted, func(f checker.Finding) bool { return !aboutData(f) }) {
		// The rounds go by the last try's pace, and this one may be far slower: without --storage its syncs are real.
		var stop context.CancelFunc
		replaying, stop = context.WithTimeout(ctx, 3*r.startUp+r.o.Time/5)
		defer stop()
	}
	log := r.replay(replaying, sent, io.Discard)
	if log == nil {
		return nil
	}
	findings := r.check(ctx, bytes.NewReader(log), nil)
	f := r.isolateAny(ctx, log, run, findings)
	if f == nil && run.Recipe.Places > 1 && slices.ContainsFunc(findings, r.isWanted) {
		// One place has met the data of another.
		run.Recipe.Places = 1
		f = r.try(ctx, run)
		r.onePlace = f != nil
	}
	return f
}

func (r Run) open() (formats.Reader, error) {
	encoded, err := r.Encode()
	if err != nil {
		return nil, err
	}
	return formats.NewLogReader(bytes.NewReader(encoded))
}

func (r *reducer) replayRun(ctx context.Context, run Run) ([]byte, []checker.Finding) {
	sent, err := run.open()
	if err != nil {
		r.stop(err)
		return nil, nil
	}
	defer sent.Close()
	return r.replayToViolation(ctx, sent)
}

// replayToViolation replays a log as `stampede replay` does, which stops at the first violation of any rule.
func (r *reducer) replayToViolation(ctx context.Context, sent formats.Reader) ([]byte, []checker.Finding) {
	replaying, stop := context.WithCancel(ctx)
	defer stop()
	growing, w := io.Pipe()
	findings := make(chan []checker.Finding)
	go func() {
		found := r.check(ctx, growing, stop)
		_ = growing.Close() // It only frees the writer.
		findings <- found
	}()
	log := r.replay(replaying, sent, w)
	_ = w.Close() // A pipe closes without fail.
	return log, <-findings
}

// replay returns the new log, or nil if there is none. It is also written to live as it grows.
func (r *reducer) replay(ctx context.Context, sent formats.Reader, live io.Writer) []byte {
	if ctx.Err() != nil {
		return nil
	}
	var log bytes.Buffer
	began := time.Now()
	err := r.o.Replay(ctx, sent, io.MultiWriter(&log, live))
	took, aborted := time.Since(began), errors.Is(err, recorder.ErrAborted)
	r.tries++
	if err != nil && (log.Len() == 0 || !aborted) {
		if r.refusals++; ctx.Err() == nil && (r.tries == 1 && !aborted || r.refusals == maxRefusals) {
			r.stop(err)
		}
		return nil
	}
	r.refusals, r.lastTry = 0, took
	if events := slices.Collect(eventsOf(bytes.NewReader(log.Bytes()))); len(events) > 0 && (ctx.Err() == nil || errors.Is(ctx.Err(), context.DeadlineExceeded)) {
		// The least is taken, since a busy machine only ever adds to it.
		startUp := max(took-time.Duration(events[len(events)-1].TimeNs), 1)
		r.startUp = min(cmp.Or(r.startUp, startUp), startUp)
		r.pace.update(paceOf(events, cmp.Or(sent.Header().Device.BlockBytes, 4096)))
	}
	return log.Bytes()
}

// check has little time for searches. A log that needs them is no good as a reproducer.
func (r *reducer) check(ctx context.Context, log io.Reader, onViolation func()) []checker.Finding {
	o := r.o.Check
	o.Timeout, o.OnViolation = min(cmp.Or(o.Timeout, time.Second), time.Second), onViolation
	return checker.CheckStream(ctx, "replay", log, o).Findings
}

// eventsOf gives the events of a log, as far as it can be read, and without what its reads saw.
func eventsOf(log io.Reader) iter.Seq[formats.Event] {
	return func(yield func(formats.Event) bool) {
		reader, err := formats.NewLogReader(log)
		if err != nil {
			return
		}
		defer reader.Close()
		for events, err := reader.Next(); err == nil; events, err = reader.Next() {
			for _, e := range events {
				if e.Seen = nil; !yield(e) {
					return
				}
			}
		}
	}
}

// isolateAny returns the round in which a replay showed the bug, if there is one that does so by itself.
func (r *reducer) isolateAny(ctx context.Context, log []byte, sent Run, findings []checker.Finding) *failure {
	var count uint64
	for _, f := range findings {
		count += f.Count
	}
	for _, f := range findings {
		// What the recorder sends of its own accord seldom plays a part.
		for _, keepRecorders := range []bool{false, true} {
			found, err := r.isolate(ctx, log, sent, f, keepRecorders)
			if err != nil {
				r.stop(err)
			} else if found != nil {
				found.count = count
				return found
			}
		}
	}
	return nil
}

// isolate returns the round in which a replay had a finding, if that round alone
// shows the bug at the same read. A reader then needs to know of no other round.
func (r *reducer) isolate(ctx context.Context, log []byte, sent Run, f checker.Finding, keepRecorders bool) (*failure, error) {
	reader, err := formats.NewLogReader(bytes.NewReader(log))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	varied := sent.Recipe.Thin || len(sent.Recipe.Scatter) > 0
	round, err := leadUp(reader, f, excerpt{toEnd: sent.Recipe.Rounds > 1, firstRound: !aboutData(f) && f.Rule != "request-lost" && !varied})
	if err != nil || len(round.Requests()) == 0 {
		return nil, err
	}
	round.Recipe, round.Recipe.Search = sent.Recipe, replaylog.Search{}
	round.noteFaults(log)
	round.standAlone(keepRecorders)
	read := slices.IndexFunc(round.Ops, func(op formats.Operation) bool { return op.CallRow == accused(f).CallRow })
	encoded, err := round.Encode()
	if err != nil {
		return nil, err
	}
	for _, alone := range r.check(ctx, bytes.NewReader(encoded), nil) {
		if !r.isWanted(alone) || !sameBug(f, alone) && (!aboutData(f) || int(accused(alone).Call.ID) != read) {
			continue
		}
		// The finding goes by the rows of the new log.
		reader, err := formats.NewLogReader(bytes.NewReader(encoded))
		if err != nil {
			return nil, err
		}
		round.Ops, err = formats.Pair(reader)
		return newFailure(round, alone), errors.Join(err, reader.Close())
	}
	return nil, nil //nolint:nilnil // A round that does not fail is no error.
}
