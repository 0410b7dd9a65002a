package block

import (
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/formats"
)

// plainPorcupine says whether a story without crashes is linearizable, sharing no code with the checker.
func plainPorcupine(s story) bool {
	const anything = math.MaxUint64
	type input struct {
		read  bool
		value uint64
	}
	model := porcupine.Model{
		Init: func() any { return uint64(0) },
		Step: func(state, in, _ any) (bool, any) {
			op := in.(input)
			if op.read {
				return state == uint64(anything) || state == op.value, state
			}
			return true, op.value
		},
	}
	for _, block := range s.blocks {
		var ops []porcupine.Operation
		for _, a := range s.actions {
			if !a.covers(block) || a.outcome == formats.Fail || a.op == formats.Read && a.outcome != formats.OK {
				continue
			}
			op := porcupine.Operation{Input: input{value: a.value}, Call: int64(a.call), Return: int64(a.ret)}
			switch a.op {
			case formats.Read:
				op.Input = input{true, a.saw[block-a.block][0]}
			case formats.Discard:
				op.Input = input{value: anything}
			default:
			}
			if a.outcome != formats.OK {
				op.Return = math.MaxInt32
			}
			ops = append(ops, op)
		}
		if !porcupine.CheckOperations(model, ops) {
			return false
		}
	}
	return true
}

const never = math.MaxInt32

// bruteForce is the regular contract for one block of a fresh device, put as
// docs/contracts.md puts it and with no thought of speed. The story has no ties.
type bruteForce struct {
	story
	block         uint64
	writes, reads []*action
	outages       [][2]*action
	// over is when each write is known to have been over.
	over map[*action]int
	// ruledOut holds the survivors of a crash that a read did not see.
	ruledOut map[*action]bool
}

func regularByBruteForce(s story) bool {
	for _, block := range s.blocks {
		if !newBruteForce(s, block).holds() {
			return false
		}
	}
	return true
}

func newBruteForce(s story, block uint64) *bruteForce {
	initial := &action{op: formats.Zero, call: -2, ret: -1, outcome: formats.OK}
	b := &bruteForce{story: s, block: block, writes: []*action{initial}, over: map[*action]int{}, ruledOut: map[*action]bool{}}
	for _, a := range s.actions {
		switch {
		case a.op == formats.Crash:
			b.outages = append(b.outages, [2]*action{a})
		case a.op == formats.Recover:
			b.outages[len(b.outages)-1][1] = a
		case !a.covers(block) || a.outcome == formats.Fail:
		case a.changes():
			b.writes = append(b.writes, a)
		case a.outcome == formats.OK:
			b.reads = append(b.reads, a)
		}
	}
	slices.SortFunc(b.reads, func(x, y *action) int { return x.ret - y.ret })
	for _, w := range b.writes {
		b.over[w] = never
		if w.outcome == formats.OK || w.op == formats.Discard && w.flags&formats.Replied != 0 {
			b.over[w] = w.ret
		}
		for _, o := range b.outages {
			if w.outcome == formats.Unknown && b.fencedBy(w, o[1].ret) && w.ret < o[1].ret {
				b.over[w] = min(b.over[w], o[1].ret)
			}
		}
	}
	return b
}

func (b *bruteForce) fencedBy(w *action, t int) bool {
	return slices.ContainsFunc(b.outages, func(o [2]*action) bool {
		return o[0].flags&formats.Fenced != 0 && w.call < o[0].ret && o[0].ret < t
	})
}

// outageIn reports whether an outage touches the time from from to to.
func (b *bruteForce) outageIn(from, to int) bool {
	return slices.ContainsFunc(b.outages, func(o [2]*action) bool { return o[0].call < to && from < o[1].ret })
}

func (b *bruteForce) durableBy(w *action, t int) bool {
	return len(b.outages) == 0 || !b.header.Device.WriteCache || w.flags&formats.FUA != 0 ||
		slices.ContainsFunc(b.actions, func(f *action) bool {
			return f.op == formats.Flush && f.outcome == formats.OK && w.ret < f.call && f.ret < t && !b.outageIn(w.call, f.ret)
		})
}

func (b *bruteForce) candidates(r *action) (all []*action) {
	for _, w := range b.writes {
		superseded := slices.ContainsFunc(b.writes, func(later *action) bool {
			return later.outcome == formats.OK && !b.outageIn(later.call, later.ret) && b.over[w] < later.call && later.ret < r.call &&
				(!b.outageIn(later.call, r.ret) || b.durableBy(later, r.call))
		})
		if w.call < r.ret && !superseded && !b.ruledOut[w] {
			all = append(all, w)
		}
	}
	return all
}

func (b *bruteForce) holds() bool {
	var rested []*action
	for _, r := range b.reads {
		candidates, saw := b.candidates(r), r.saw[b.block-r.block]
		if slices.ContainsFunc(candidates, func(w *action) bool { return w.op == formats.Discard }) {
			continue
		}
		var seen []*action
		for _, value := range saw {
			from := slices.DeleteFunc(slices.Clone(candidates), func(w *action) bool { return w.value != value })
			if seen = append(seen, from...); len(from) == 0 {
				return false
			}
			if w := from[0]; len(from) == 1 && w.flags&formats.Replied != 0 && b.over[w] == never {
				b.over[w] = max(w.ret, r.ret)
			}
		}
		if b.outageIn(r.call, r.ret) {
			continue
		}
		if b.atRest(r, candidates) {
			for _, earlier := range rested {
				if !b.changedIn(earlier.call, r.ret) && !slices.Equal(earlier.saw[b.block-earlier.block], saw) {
					return false
				}
			}
			rested = append(rested, r)
		}
		b.fixSurvivors(r, candidates, seen)
	}
	return true
}

func (b *bruteForce) changedIn(from, to int) bool {
	return b.outageIn(from, to) || slices.ContainsFunc(b.writes, func(w *action) bool { return w.call < to && (from < w.ret || w.outcome == 0) })
}

func (b *bruteForce) atRest(r *action, candidates []*action) bool {
	return !b.changedIn(r.call, r.ret) && !slices.ContainsFunc(candidates, func(w *action) bool {
		return w.outcome != formats.OK && (b.over[w] > r.call || !b.fencedBy(w, r.call))
	})
}

func (b *bruteForce) fixSurvivors(r *action, candidates, seen []*action) {
	var crashed, recovered int
	for _, o := range b.outages {
		if o[1].ret < r.call {
			crashed, recovered = o[0].call, o[1].ret
		}
	}
	unsettled := slices.ContainsFunc(b.actions, func(a *action) bool {
		if !a.covers(b.block) || a.outcome == formats.Fail {
			return false
		}
		acknowledgedInOutage := a.changes() && a.outcome == formats.OK && crashed < a.ret && a.ret < recovered
		return acknowledgedInOutage || a.call < recovered && (a.ret > r.ret || a.outcome == 0)
	})
	if recovered == 0 || unsettled || slices.ContainsFunc(seen, func(w *action) bool { return b.over[w] > recovered }) {
		return
	}
	for _, w := range candidates {
		b.ruledOut[w] = b.over[w] <= recovered && !slices.Contains(seen, w)
	}
}
