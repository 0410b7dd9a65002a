// Package linearize decides whether the history of one register is
// linearizable, be it a block of a device or a key of a store.
//
// There are several Methods, all of which answer to the same Step. Porcupine is
// exact always, and can take for ever. The others are there because they are
// faster on some kind of history, and each says by how much. A Plan tries them in turn.
package linearize

import (
	"context"
	"time"

	"github.com/stampede/stampede/checker/internal/search"
)

// open is the outcome of a method that cannot tell.
const open search.Outcome = 0

// Answer is what is known of one history.
type Answer struct {
	// Outcome is 0 if the history was left open without reaching any limit.
	Outcome search.Outcome
	// Engine is the name of the last method that was tried.
	Engine string
	// Part is an illegal part of a history that is Illegal.
	Part History
	// Stuck is then a time near the fault, for ShrinkNear.
	Stuck int64
	// stage is the place of that method in the Plan.
	stage int
}

// Method is one way to decide histories.
type Method struct {
	// engine is the name that a result gives it.
	engine string
	// begin starts on a history. The attempt is made again for as long as it
	// runs out of its turn, and may keep what it has learned.
	begin func(h History) attempt
}

type attempt func(ctx context.Context, b *search.Budget) Answer

// The methods, cheapest first. BenchmarkMethods measures what each is kept for.
var (
	// StampOrder builds one order in a single sweep: see Orderer. It is exact
	// where only zeros repeat and nothing is discarded, and it leaves CAS and
	// Append open. Its time does not depend on how many clients race.
	StampOrder = Method{"stamp-order", func(h History) attempt {
		return func(context.Context, *search.Budget) Answer { return h.byStamps() }
	}}
	// Frontier follows many orders at once, and leaves CAS and Append open. It
	// is for repeated values with no quiet moment to cut at, where porcupine's
	// memory is quadratic: it decides 100,000 operations of 12 clients on 5 values,
	// which neither search does in 1 GiB.
	Frontier = Method{"frontier", func(h History) attempt {
		return func(ctx context.Context, _ *search.Budget) Answer { return h.explore(ctx) }
	}}
	// Pruned is porcupine under a model that spares it most choices, and leaves
	// discards, outages and foreign reads open. It is for unknown outcomes, each
	// of which can double a plain search, and for wide races: it decides 20,000
	// operations of 32 clients, which a plain search does not in 1 GiB.
	Pruned = Method{"porcupine", func(h History) attempt { return newPrunedSearch(h, prunedWindowOps).decide }}
	// Porcupine searches, under the plain model, the windows that StampOrder cannot order.
	Porcupine = Method{"porcupine", func(h History) attempt {
		return func(_ context.Context, b *search.Budget) Answer { return h.search(b, true) }
	}}
	// PorcupineAlone searches every window, and so trusts none of our own orders.
	PorcupineAlone = Method{"porcupine", func(h History) attempt {
		return func(_ context.Context, b *search.Budget) Answer { return h.search(b, false) }
	}}
)

// Plan says how to decide the histories of one log.
type Plan struct {
	// Methods each get the histories that those before them left open.
	Methods []Method
	// Jobs is the number of cores to use.
	Jobs int
	// UntilIllegal stops after the first method that rejects a history.
	UntilIllegal bool
	// OnIllegal, if it is set, is called from any goroutine as each history is rejected.
	OnIllegal func()
}

// Decide returns an Answer for each history. A method that is followed by
// another and does not count its steps gets half of the time that is left.
func (p Plan) Decide(ctx context.Context, b *search.Budget, histories []History) []Answer {
	answers, pending := make([]Answer, len(histories)), make([]int, len(histories))
	for i := range pending {
		pending[i] = i
	}
	defer b.Run()()
	for stage, method := range p.Methods {
		allowed := b.Left()
		if stage+1 < len(p.Methods) {
			allowed /= 2
		}
		p.try(ctx, allowed, b, method, histories, pending, answers)
		left, rejected := pending[:0], false
		for _, i := range pending {
			answers[i].Engine, answers[i].stage = method.engine, stage
			if rejected = rejected || answers[i].Outcome == search.Illegal; !answers[i].Outcome.Decided() {
				left = append(left, i)
			}
		}
		if pending = left; len(pending) == 0 || rejected && p.UntilIllegal {
			break
		}
	}
	return answers
}

func (p Plan) try(ctx context.Context, allowed time.Duration, b *search.Budget, method Method, histories []History, pending []int, answers []Answer) {
	ctx, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	attempts := make([]attempt, len(pending))
	b.Each(len(pending), p.Jobs, func(n int, b *search.Budget) search.Outcome {
		if attempts[n] == nil {
			attempts[n] = method.begin(histories[pending[n]])
		}
		a := attempts[n](ctx, b)
		if answers[pending[n]] = a; a.Outcome != search.OutOfTime {
			attempts[n] = nil
		}
		if a.Outcome == search.Illegal && p.OnIllegal != nil {
			p.OnIllegal()
		}
		return a.Outcome
	})
}

// Engine names what decided a log: the method that rejected its first illegal
// history, or else the last that any history needed.
func Engine(answers []Answer) string {
	last := Answer{Engine: Porcupine.engine}
	for _, a := range answers {
		if a.Outcome == search.Illegal {
			return a.Engine
		} else if a.stage >= last.stage {
			last = a
		}
	}
	return last.Engine
}
