// Package reducer cuts a failing block log down to a few requests that still
// break the same rule on the real target.
//
// Each try replays a choice of requests for many rounds, since a race seldom
// goes wrong at the first. A round that fails becomes the best run so far, as
// it really went. So the result is a true log, which the checker accuses too.
package reducer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/reduce"
)

// Options describe a reduction.
type Options struct {
	// Replay sends a log to a fresh target, and writes the new log to w, as recorder.Replay does.
	Replay func(ctx context.Context, log []byte, w io.Writer) error
	Check  checker.Options
	// Time bounds all of it, and Patience the wait for the failure to come back.
	Time, Patience time.Duration
	// Replays is how many measure the result.
	Replays int
	// Progress is told of each better run.
	Progress func(requests, tries int)
}

// Result is a reduced run, which failed in Failed of Replays replays. Both are 0 if there was no time to measure that.
type Result struct {
	Run
	Failed, Replays int
	Tries           int
}

// ErrGone is the error of a reduction in which the failure did not come back.
var ErrGone = errors.New("the failure did not come back")

const (
	// The search goes on with more effort, up to maxEffort, while a run has over goal requests.
	goal      = 10
	maxEffort = 16
	// Up to fewRequests, single requests are worth trying. A run over longRun is not kept to fall back on.
	fewRequests = 32
	longRun     = 10_000
	// searchShare of the time goes to the search, and the rest to measuring.
	searchShare = 0.75
)

type reducer struct {
	o    Options
	stop context.CancelCauseFunc
	// rule is the one that must still be broken.
	rule string
	// from is the ID of the run, and roomBytes the length of its range.
	from      string
	roomBytes int64

	// paced says that the failure needs the log's gaps.
	paced  bool
	effort int
	// startUp and perRequest are what the last try took.
	startUp, perRequest time.Duration
	tries, refusals     int

	// failures has the runs that failed, the best last.
	failures []*failure
}

// Reduce reduces the part of a log that led to a finding. When ctx ends, it returns the best so far.
// A Result can come with an error, if the target failed to start after some tries.
func Reduce(ctx context.Context, log formats.Reader, f checker.Finding, o Options) (*Result, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Time)
	defer cancel()
	run, err := leadUp(log, f, false)
	if err != nil {
		return nil, err
	}
	r := &reducer{o: o, rule: f.Rule, from: cmp.Or(run.Header.RunID, "unknown"), effort: 1, perRequest: 50 * time.Microsecond}
	r.roomBytes = run.Header.Settings.LengthBytes
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.stop = stop

	search, endSearch := context.WithTimeout(work, time.Duration(searchShare*float64(o.Time)))
	defer endSearch()
	var result *Result
	if r.reproduce(work, &failure{Run: run, finding: f}) {
		r.shorten(search)
		r.simplify(search)
		result = r.measure(work)
	}
	if err = context.Cause(work); errors.Is(err, context.Cause(ctx)) {
		err = nil
	}
	if result == nil {
		return nil, cmp.Or(err, ErrGone)
	}
	result.Tries = r.tries
	return result, err
}

func (r *reducer) best() *failure { return r.failures[len(r.failures)-1] }

// reproduce finds a first part of the log that fails, without its gaps if it can.
func (r *reducer) reproduce(ctx context.Context, original *failure) bool {
	ctx, cancel := context.WithTimeout(ctx, r.o.Patience)
	defer cancel()
	guesses := original.guesses()
	for r.effort = 1; r.effort <= maxEffort && ctx.Err() == nil; r.effort *= 2 {
		for _, r.paced = range []bool{false, true} {
			for i, guess := range guesses {
				// A paced try lasts as long as the run did, however little it sends.
				if r.paced && len(guess) > len(guesses[0]) && i != len(guesses)-1 {
					continue
				} else if r.fails(ctx, original.Header, guess) {
					return true
				}
			}
		}
	}
	return false
}

// shorten drops requests.
func (r *reducer) shorten(ctx context.Context) {
	for ; ctx.Err() == nil; r.effort *= 2 {
		r.keepHalving(ctx)
		if r.paced {
			r.paced = false
			r.paced = !r.fails(ctx, r.best().Header, r.best().Requests())
		} else if r.best().requests > fewRequests {
			// Many requests may be there only to let time pass.
			r.paced = true
			r.keepHalving(ctx)
			r.paced = !r.best().Recipe.Unpaced
		}
		if r.best().requests <= 2*fewRequests {
			r.narrow(ctx, everyRequest)
			r.minimize(ctx, 0)
		}
		if r.best().requests <= goal || r.effort >= maxEffort {
			return
		}
	}
}

func (r *reducer) keepHalving(ctx context.Context) {
	for r.best().requests > goal {
		if !r.halve(ctx) {
			return
		}
	}
}

// halve reports whether it found a run of half the length. Each failure has a finding of its own, and so brings new guesses.
func (r *reducer) halve(ctx context.Context) bool {
	f := r.best()
	half := f.requests / 2
	if slices.ContainsFunc(f.guesses(), func(guess []formats.Operation) bool { return len(guess) <= half && r.fails(ctx, f.Header, guess) }) {
		return true
	} else if f.requests <= fewRequests {
		return false
	}
	r.minimize(ctx, half)
	return r.best().requests <= half
}

// minimize is delta debugging, until no more than enough requests are left. It takes them
// in the order of their offsets, since those that matter are spread over time but share a few places.
func (r *reducer) minimize(ctx context.Context, enough int) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	f := r.best()
	requests := f.Requests()
	slices.SortStableFunc(requests, func(a, b formats.Operation) int { return cmp.Compare(a.Call.Block, b.Call.Block) })
	reduce.Minimize(ctx, requests, reduce.Test[formats.Operation]{
		Repair: withoutOrphans,
		Fails: func(candidate []formats.Operation) bool {
			inCallOrder := slices.SortedFunc(slices.Values(candidate), func(a, b formats.Operation) int { return cmp.Compare(a.CallRow, b.CallRow) })
			failed := r.fails(ctx, f.Header, inCallOrder)
			if r.best().requests <= enough {
				done()
			}
			return failed
		},
	})
}

// measure gives the best run more rounds than the search did, and counts its failures. If it
// is unreliable it gets more again, and after that an earlier run takes its place.
func (r *reducer) measure(ctx context.Context) *Result {
	const moreRounds = 6
	var chosen *Result
	for i, effort, back := len(r.failures)-1, moreRounds*r.effort, 1; i >= 0; {
		f := r.failures[i]
		r.paced = !f.Recipe.Unpaced
		m := &Result{Run: r.plan(f.Run, effort)}
		// A series ends once it has missed too often to be the last.
		for m.Replays < r.o.Replays && (m.Replays-m.Failed)*5 < r.o.Replays+5 {
			failed := r.violates(ctx, m.Run)
			if ctx.Err() != nil {
				break
			} else if m.Replays++; failed {
				m.Failed++
			}
		}
		if chosen == nil || m.Failed > chosen.Failed {
			chosen = m
		}
		switch {
		case ctx.Err() != nil || m.Failed*10 >= r.o.Replays*9:
			i = -1
		case effort == moreRounds*r.effort:
			effort *= moreRounds
		default:
			i, back = i-back, 2*back
		}
	}
	if chosen.Failed == 0 && chosen.Replays >= min(r.o.Replays, 3) {
		return nil
	}
	return chosen
}
