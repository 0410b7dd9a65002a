package reducer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

const (
	// A try sends rounds for leastLoad, or for as long as the target takes to start if that is more, times the effort.
	leastLoad = 60 * time.Millisecond
	// usualRounds is enough for most races. It too grows with the effort.
	usualRounds = 128
	// maxRefusals in a row end a reduction. A target that refuses the very first try ends it at once.
	maxRefusals = 3
)

// plan gives a choice of requests the rounds that one try can afford.
func (r *reducer) plan(run Run, effort int) Run {
	run.Recipe.From, run.Recipe.Unpaced, run.Recipe.StrideBytes = r.from, !r.paced, run.Stride(r.roomBytes)
	round := max(time.Duration(run.work()*float64(r.perRequest)), run.lasts(), 1)
	affordable := max(int(max(leastLoad, r.startUp)/round), 1)
	run.Recipe.Rounds = min(min(affordable, usualRounds)*effort, run.maxRounds())
	return run
}

// fails tries a choice of requests, and makes them the best so far if they break the rule.
func (r *reducer) fails(ctx context.Context, h formats.Header, requests []formats.Operation) bool {
	if ctx.Err() != nil || hull(requests).count() == 0 {
		return false
	}
	run := r.plan(toSend(h, requests), r.effort)
	// The bug may well wreck the image, and then every read fails.
	run.Recipe.NoRetries = r.rule != "unreadable"
	f, reads := r.try(ctx, run)
	if f != nil && reads < 2 && len(r.failures) > 0 && len(requests) <= fewRequests {
		// One lucky try after another would end in a run that hardly ever fails.
		if again, _ := r.try(ctx, run); again == nil {
			return false
		}
	}
	if f != nil {
		if len(r.failures) > 0 && r.best().requests > longRun {
			r.failures = nil
		}
		r.failures = append(r.failures, f)
		r.o.Progress(f.requests, r.tries)
	}
	return f != nil
}

// try replays a run once. It returns the round that broke the rule, if one did, and the number of reads at fault.
func (r *reducer) try(ctx context.Context, run Run) (_ *failure, reads uint64) {
	log := r.replay(ctx, run, io.Discard)
	if log == nil {
		return nil, 0
	}
	result := r.check(ctx, bytes.NewReader(log), nil)
	for _, f := range result.Findings {
		reads += f.Count
	}
	for _, f := range result.Findings {
		found, err := r.isolate(ctx, log, run, f)
		if err != nil {
			r.stop(err)
		} else if found != nil {
			return found, reads
		}
	}
	return nil, 0
}

// violates replays a run as `stampede replay` does, which stops at the first violation of any rule.
func (r *reducer) violates(ctx context.Context, run Run) bool {
	replaying, stop := context.WithCancel(ctx)
	defer stop()
	growing, w := io.Pipe()
	verdict := make(chan checker.Verdict)
	go func() {
		result := r.check(ctx, growing, stop)
		_ = growing.Close() // It only frees the writer.
		verdict <- result.Verdict
	}()
	r.replay(replaying, run, w)
	_ = w.Close() // A pipe closes without fail.
	return <-verdict == checker.Violation
}

// replay returns the new log, or nil if there is none. It is also written to live as it grows.
func (r *reducer) replay(ctx context.Context, run Run, live io.Writer) []byte {
	if ctx.Err() != nil {
		return nil
	}
	var log bytes.Buffer
	began := time.Now()
	encoded, err := run.Encode()
	if err == nil {
		err = r.o.Replay(ctx, encoded, io.MultiWriter(&log, live))
	}
	took := time.Since(began)
	r.tries++
	if err != nil && (log.Len() == 0 || !errors.Is(err, recorder.ErrAborted)) {
		if r.refusals++; ctx.Err() == nil && (r.tries == 1 || r.refusals == maxRefusals) {
			r.stop(err)
		}
		return nil
	}
	r.refusals = 0
	if loaded := duration(log.Bytes()); err == nil && ctx.Err() == nil && loaded > 0 {
		r.startUp = min(took-loaded, time.Second)
		if run.Recipe.Unpaced {
			r.perRequest = max(time.Duration(float64(loaded)/run.work()/float64(run.Recipe.Rounds)), 1)
		}
	}
	return log.Bytes()
}

// check has little time for searches. A log that needs them is no good as a reproducer.
func (r *reducer) check(ctx context.Context, log io.Reader, onViolation func()) checker.Result {
	o := r.o.Check
	o.Timeout, o.OnViolation = min(cmp.Or(o.Timeout, time.Second), time.Second), onViolation
	return checker.CheckStream(ctx, "replay", log, o)
}

// duration is the time of a log's last event.
func duration(log []byte) (last time.Duration) {
	reader, err := formats.NewLogReader(bytes.NewReader(log))
	if err != nil {
		return 0
	}
	defer reader.Close()
	for events, err := reader.Next(); err == nil; events, err = reader.Next() {
		last = time.Duration(events[len(events)-1].TimeNs)
	}
	return last
}

// isolate returns the round in which a replay had a finding, if that round alone
// breaks the rule at the same read. A reader then needs to know of no other round.
func (r *reducer) isolate(ctx context.Context, log []byte, sent Run, f checker.Finding) (*failure, error) {
	reader, err := formats.NewLogReader(bytes.NewReader(log))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	// What follows the read may be what prepares the next round.
	round, err := leadUp(reader, f, sent.Recipe.Rounds > 1)
	if err != nil || len(round.Requests()) == 0 {
		return nil, err
	}
	round.Recipe, round.Recipe.NoRetries = sent.Recipe, false
	round.standAlone()
	read := slices.IndexFunc(round.Ops, func(op formats.Operation) bool { return op.CallRow == accused(f).CallRow })
	encoded, err := round.Encode()
	if err != nil {
		return nil, err
	}
	for _, alone := range r.check(ctx, bytes.NewReader(encoded), nil).Findings {
		if alone.Rule != r.rule || f.Rule != alone.Rule && int(accused(alone).Call.ID) != read {
			continue
		}
		// The finding goes by the rows of the new log.
		reader, err := formats.NewLogReader(bytes.NewReader(encoded))
		if err != nil {
			return nil, err
		}
		round.Ops, err = formats.Pair(reader)
		return &failure{round, alone, len(round.Requests())}, errors.Join(err, reader.Close())
	}
	return nil, nil //nolint:nilnil // A round that does not fail is no error.
}
