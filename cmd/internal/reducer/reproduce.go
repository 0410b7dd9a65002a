package reducer

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

// reproduce finds a first run that fails. Guesses get two thirds of the time. The rest goes to
// the whole log, sent just as `stampede replay` sends it, so that no failure which replays is given up.
func (r *reducer) reproduce(ctx context.Context, originals []*failure) bool {
	var guessing, replaying time.Duration
	for ; ctx.Err() == nil; r.effort = min(2*r.effort, maxEffort) {
		for guess := range r.firstGuesses(originals) {
			began := time.Now()
			if r.fails(ctx, guess) {
				return true
			}
			guessing += time.Since(began)
			// The first replay waits for the short guesses, which seldom miss.
			if guessing > 2*replaying+min(originals[0].duration(), r.o.Time/8)+4*r.lastTry {
				began = time.Now()
				if r.wholeFails(ctx) {
					return true
				}
				replaying += time.Since(began)
			}
		}
		began := time.Now()
		if r.wholeFails(ctx) {
			return true
		}
		replaying += time.Since(began)
	}
	return false
}

// firstGuesses gives each finding a turn without the log's gaps, before any gets one with them.
func (r *reducer) firstGuesses(originals []*failure) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for _, unpaced := range []bool{true, false} {
			for _, f := range originals {
				guesses := f.guesses()
				if !unpaced && len(guesses) > 3 {
					// A paced try lasts as long as the run did, however little it sends.
					guesses = guesses[:3]
				}
				for guess := range r.affordable(guesses) {
					run := f.with(guess)
					run.Recipe.Unpaced = unpaced
					if unpaced && f.Header.Has(formats.FeatureStorage) && f.takesFaults() && !run.Recipe.Scripted {
						// With more effort comes a turn for the bugs that need a race as well as an error.
						if !yield(run.inSeries().scattered()) || r.effort > 1 && !yield(run.scattered()) {
							return
						} else if len(guess) <= 2*fewRequests && r.effort == 1 {
							continue
						}
					}
					if !yield(run) {
						return
					}
				}
			}
		}
	}
}

// affordable passes over, where tries are costly, the guesses that are hardly longer than the last.
func (r *reducer) affordable(guesses [][]formats.Operation) iter.Seq[[]formats.Operation] {
	return func(yield func([]formats.Operation) bool) {
		last := 0
		for i, guess := range guesses {
			if r.costly() && len(guess) < 4*last && i < len(guesses)-1 {
				continue
			}
			if last = len(guess); !yield(guess) {
				return
			}
		}
	}
}

// wholeFails replays the log as it is, and goes on from the new log if that shows the bug.
func (r *reducer) wholeFails(ctx context.Context) bool {
	log, findings := r.replayWhole(ctx)
	at := slices.IndexFunc(findings, r.isWanted)
	if at < 0 && r.o.AnyRule && slices.ContainsFunc(r.wanted, aboutData) {
		at = slices.IndexFunc(findings, aboutData)
	}
	if at < 0 {
		return false
	}
	r.whole.Failed++
	r.whole.Finding = findings[at]
	reader, err := formats.NewLogReader(bytes.NewReader(log))
	if err != nil {
		r.stop(err)
		return false
	}
	defer reader.Close()
	run, err := leadUp(reader, findings[at], excerpt{})
	if err != nil {
		r.stop(err)
		return false
	}
	run.Recipe = replaylog.Recipe{Scripted: run.Recipe.Scripted}
	f := newFailure(run, findings[at])
	f.whole = true
	r.accept(f)
	return true
}

// replayWhole counts the replay, unless it was cut short.
func (r *reducer) replayWhole(ctx context.Context) (log []byte, findings []checker.Finding) {
	original, err := r.o.Open()
	if err != nil {
		r.stop(err)
		return nil, nil
	}
	defer original.Close()
	log, findings = r.replayToViolation(ctx, original)
	if len(findings) > 0 || log != nil && ctx.Err() == nil {
		r.whole.Replays++
	}
	return log, findings
}
