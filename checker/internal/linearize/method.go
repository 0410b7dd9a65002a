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
	// stage is the place of that method in the Plan.
	stage int
}

// Method is one way to decide histories.
type Method interface {
	// Name is the engine that a result names.
	Name() string
	// begin starts on a history. The function that it returns is called again
	// for as long as it runs out of its turn, and may keep what it has learned.
	begin(h History) attempt
}

type attempt func(ctx context.Context, b *search.Budget) (search.Outcome, History)

// The methods, cheapest first.
var (
	// StampOrder builds one order in a single sweep: see Orderer. It is exact
	// where only zeros repeat and nothing is discarded.
	StampOrder Method = stampOrder{}
	// Frontier follows many orders at once. It is for histories with repeated
	// values that have no quiet moment to cut at, since porcupine's memory is
	// quadratic in the length of a window.
	Frontier Method = frontier{}
	// Porcupine searches the windows that StampOrder cannot order.
	Porcupine Method = plain{shortcut: true}
	// PorcupineAlone searches every window, and so trusts none of our own orders.
	PorcupineAlone Method = plain{}
)

type stampOrder struct{}

func (stampOrder) Name() string { return "stamp-order" }

func (stampOrder) begin(h History) attempt {
	return func(context.Context, *search.Budget) (search.Outcome, History) {
		switch {
		case h.Ordered():
			return search.Legal, History{}
		case !h.Unambiguous().Ordered():
			return search.Illegal, h
		}
		return open, History{}
	}
}

type frontier struct{}

func (frontier) Name() string { return "frontier" }

func (frontier) begin(h History) attempt {
	return func(ctx context.Context, _ *search.Budget) (search.Outcome, History) { return h.explore(ctx), h }
}

type plain struct{ shortcut bool }

func (plain) Name() string { return "porcupine" }

func (p plain) begin(h History) attempt {
	return func(_ context.Context, b *search.Budget) (search.Outcome, History) { return h.search(b, p.shortcut) }
}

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
			answers[i].Engine, answers[i].stage = method.Name(), stage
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
		outcome, part := attempts[n](ctx, b)
		if answers[pending[n]].Outcome = outcome; outcome != search.OutOfTime {
			attempts[n] = nil
		}
		if outcome == search.Illegal {
			if answers[pending[n]].Part = part; p.OnIllegal != nil {
				p.OnIllegal()
			}
		}
		return outcome
	})
}

// Engine names what decided a log: the method that rejected its first illegal
// history, or else the last that any history needed.
func Engine(answers []Answer) string {
	last := Answer{Engine: Porcupine.Name()}
	for _, a := range answers {
		if a.Outcome == search.Illegal {
			return a.Engine
		} else if a.stage >= last.stage {
			last = a
		}
	}
	return last.Engine
}
