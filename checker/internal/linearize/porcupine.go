package linearize

import (
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"
	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/checker/internal/search"
)

// model is the plain one, which defines what is legal. Its state is a State, or a string if the history has Texts.
func (h History) model() porcupine.Model {
	if h.Texts != nil {
		return h.textModel()
	}
	return porcupine.Model{
		Init: func() any { return h.Start },
		Step: func(state, input, _ any) (bool, any) {
			held, op := state.(State), input.(*Op)
			if op.Kind == CAS {
				if found, _ := Step(held, &Op{Kind: Read, Value: op.Expect}); !found {
					return op.Return == Never, state
				}
				return true, State{Value: op.Value}
			}
			legal, next := Step(held, op)
			if next == held {
				return legal, state
			}
			return legal, next
		},
		Hash: func(state any) uint64 { return state.(State).Value },
	}
}

func (h History) textModel() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return h.Texts[h.Start.Value] },
		Step: func(state, input, _ any) (bool, any) {
			switch held, op := state.(string), input.(*Op); {
			case op.Kind == Read:
				return held == h.Texts[op.Value], state
			case op.Kind == Mismatch:
				return held != h.Texts[op.Expect], state
			case op.Kind == Append:
				return true, held + h.Texts[op.Value]
			case op.Kind == CAS && held != h.Texts[op.Expect]:
				return op.Return == Never, state
			default:
				return true, h.Texts[op.Value]
			}
		},
		Hash: func(state any) uint64 { return xxh3.HashString(state.(string)) },
	}
}

// end is the last time at which anything certainly happened.
func (h History) end() (end int64) {
	for i := range h.Ops {
		if end = max(end, h.Ops[i].Call); h.Ops[i].Return != Never {
			end = max(end, h.Ops[i].Return)
		}
	}
	return end
}

// operations makes an unknown operation return after all the others, where taking effect is the same as not.
func (h History) operations() []porcupine.Operation {
	out, end := make([]porcupine.Operation, len(h.Ops)), h.end()
	for i := range h.Ops {
		op := &h.Ops[i]
		out[i] = porcupine.Operation{ClientId: int(op.Client), Input: op, Call: op.Call, Return: min(op.Return, end+1)}
	}
	return out
}

// Check asks porcupine about h as it stands, under the plain model.
func (h History) Check(b *search.Budget) search.Outcome {
	if !b.Fits(len(h.Ops)) {
		return search.OutOfMemory
	}
	return b.Check(h.model(), h.operations())
}

// Rejected reports whether Check finds h illegal.
func (h History) Rejected(b *search.Budget) bool { return h.Check(b) == search.Illegal }

// Accepted reports whether Check finds h legal. A search that runs out is neither Accepted nor Rejected.
func (h History) Accepted(b *search.Budget) bool { return h.Check(b) == search.Legal }

// Offered returns, sorted, the texts that the other operations of a history
// with Texts can leave for op to find. It returns none if the search runs out.
func (h History) Offered(b *search.Budget, op *Op) []string {
	offered, model := map[string]bool{}, h.textModel()
	step := model.Step
	model.Step = func(state, input, output any) (bool, any) {
		if input.(*Op) == op {
			offered[state.(string)] = true
			return false, state
		}
		return step(state, input, output)
	}
	if b.Check(model, h.operations()) != search.Illegal {
		return nil
	}
	return slices.Sorted(maps.Keys(offered))
}

// search decides h a window at a time. With shortcut set, a window that an Orderer can order needs no search.
func (h History) search(b *search.Budget, shortcut bool) Answer {
	outcome, w := h.searchWindows(b, shortcut)
	if outcome != search.Illegal {
		return Answer{Outcome: outcome}
	}
	a := Answer{Outcome: outcome, Part: h, Stuck: w.Ops[len(w.Ops)-1].Call}
	if !h.conditional() {
		// The window needs little of what came before it, and nothing of what follows.
		a.Part.Ops = slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool { return op.Call > a.Stuck })
		recent := a.Part.From(w.after)
		if outcome, _ := recent.searchWindows(b, false); outcome == search.Illegal {
			a.Part = recent
		}
	}
	return a
}

func (h History) searchWindows(b *search.Budget, shortcut bool) (outcome search.Outcome, illegal window) {
	outcome = search.Legal
	for c := newCutter(h); c.more(); {
		w := c.next(1)
		part := c.searchable(w)
		if shortcut && part.Ordered() {
			continue
		}
		switch o := part.Check(b); o {
		case search.Illegal, search.OutOfTime:
			return o, w
		case search.OutOfMemory:
			outcome = o
		case search.Legal:
		}
	}
	return outcome, window{}
}
