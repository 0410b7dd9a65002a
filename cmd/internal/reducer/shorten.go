package reducer

import (
	"cmp"
	"context"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/reduce"
)

// shorten drops requests and actions.
func (r *reducer) shorten(ctx context.Context) {
	for ; ctx.Err() == nil; r.effort *= 2 {
		r.keepHalving(ctx, r.best().Recipe.Unpaced)
		if best := r.best(); !best.Recipe.Unpaced {
			run := best.with(best.Requests())
			run.Recipe.Unpaced = true
			r.fails(ctx, run)
		} else if best.requests > fewRequests {
			// Many requests may be there only to let time pass.
			r.keepHalving(ctx, false)
		}
		r.script(ctx)
		r.dropActions(ctx)
		if r.best().Faults() > 0 {
			r.tryEach(ctx, oneByOne)
		}
		if r.best().requests <= 2*fewRequests {
			r.narrow(ctx, everyRequest)
			r.thin(ctx)
			r.minimize(ctx, 0)
		}
		if r.best().requests <= goal || r.effort >= maxEffort {
			break
		}
	}
	if r.pinErrors(ctx) {
		// Some requests were there only to bring the draw to its fault.
		r.minimize(ctx, 0)
	}
}

func (r *reducer) keepHalving(ctx context.Context, unpaced bool) {
	for r.best().requests > goal && ctx.Err() == nil {
		half := r.best().requests / 2
		steps := []func(){
			func() { r.guessAgain(ctx, half, unpaced) },
			func() { r.thin(ctx) },
			func() { r.dropActions(ctx) },
		}
		if r.costly() {
			steps[0], steps[1] = steps[1], steps[0]
		}
		if r.best().requests > fewRequests {
			steps = append(steps, func() { r.minimize(ctx, half) })
		}
		if unpaced != r.best().Recipe.Unpaced {
			r.guessAgain(ctx, half, unpaced)
			steps = nil
		}
		for i := 0; i < len(steps) && r.best().requests > half; i++ {
			steps[i]()
		}
		if r.best().requests > half {
			return
		}
	}
}

// guessAgain looks for a run of at most so many requests. Each failure has a finding of its own, and so brings new guesses.
func (r *reducer) guessAgain(ctx context.Context, most int, unpaced bool) {
	f := r.best()
	for guess := range r.affordable(slices.DeleteFunc(f.guesses(), func(guess []formats.Operation) bool { return len(guess) > most })) {
		run := f.with(guess)
		if run.Recipe.Unpaced = unpaced; r.fails(ctx, run) {
			return
		}
	}
}

// thin has each try send many random parts of the best run, the small ones first.
func (r *reducer) thin(ctx context.Context) {
	const fewest, patience = 3, 2
	trusted := len(r.failures)
	for misses := 0; misses < patience && r.best().requests > fewest && ctx.Err() == nil; misses++ {
		run := r.best().with(r.best().Requests())
		run.Recipe.Thin = true
		if f := r.try(ctx, r.plan(run, r.effort)); f != nil && f.requests < r.best().requests {
			r.accept(f)
			misses = -1
		} else if r.costly() {
			break
		}
	}
	// A part may have failed only because of those that were sent before it.
	for len(r.failures) > trusted && !r.fails(ctx, r.best().with(r.best().Requests())) && ctx.Err() == nil {
		r.failures = r.failures[:len(r.failures)-1]
	}
}

// dropActions is delta debugging over the actions alone, each of which costs as much as thousands of requests.
func (r *reducer) dropActions(ctx context.Context) {
	f := r.best()
	requests := f.Requests()
	others := slices.DeleteFunc(slices.Clone(requests), isAction)
	actions := slices.DeleteFunc(requests, func(op formats.Operation) bool { return !isAction(op) })
	// A witness has the actions without which its rule cannot be broken.
	if len(actions) == 1 && slices.ContainsFunc(f.finding.Witness, isAction) && f.finding.Rule != "lost" && f.finding.Rule != "stale" {
		return
	}
	reduce.Minimize(ctx, actions, reduce.Test[formats.Operation]{
		Repair: f.withWholeTurns,
		Fails: func(candidate []formats.Operation) bool {
			return r.fails(ctx, f.with(inCallOrder(slices.Concat(candidate, others))))
		},
	})
}

// minimize is delta debugging, until no more than enough requests are left. It takes them
// in the order of their offsets, since those that matter are spread over time but share a few places.
func (r *reducer) minimize(ctx context.Context, enough int) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	f := r.best()
	requests := f.Requests()
	actions := slices.DeleteFunc(slices.Clone(requests), func(op formats.Operation) bool { return !isAction(op) })
	requests = slices.DeleteFunc(requests, isAction)
	slices.SortStableFunc(requests, func(a, b formats.Operation) int { return cmp.Compare(a.Call.Block, b.Call.Block) })
	reduce.Minimize(ctx, requests, reduce.Test[formats.Operation]{
		Fails: func(candidate []formats.Operation) bool {
			// Only a read can show wrong data.
			if aboutData(f.finding) && !slices.ContainsFunc(candidate, isRead) {
				return false
			}
			failed := r.fails(ctx, f.with(inCallOrder(slices.Concat(candidate, actions))))
			if r.best().requests <= enough {
				done()
			}
			return failed
		},
	})
}

func inCallOrder(ops []formats.Operation) []formats.Operation {
	slices.SortStableFunc(ops, func(a, b formats.Operation) int { return cmp.Compare(a.CallRow, b.CallRow) })
	return ops
}
