package block

import (
	"math"
	"slices"

	"github.com/stampede/stampede/formats"
)

const never = math.MaxInt32

// bruteForce is the rules for one block, put as docs/contracts.md puts them and
// with no thought of speed. It does not look for an order. The story has no ties.
type bruteForce struct {
	story
	settings
	atomic        bool
	block         uint64
	writes, reads []*action
	// initial is the write of the first content. On a used device it has no op, and known is what it is, once that is known.
	initial *action
	known   content
	outages [][2]*action
	// over is when each write is known to have been over, and fenced when its server was known to be dead.
	over, fenced map[*action]int
	// ruledOut says when a read did not see a survivor of a crash.
	ruledOut map[*action]int
}

// verdict is the first read at fault, and the names that its finding may have. It has none if the story is legal.
type verdict struct {
	read  *action
	names []string
}

func (v verdict) or(other verdict) verdict {
	if v.read == nil || other.read != nil && other.read.ret < v.read.ret {
		return other
	}
	return v
}

func (way settings) byBruteForce(s story) (first verdict) {
	var blocks []*bruteForce
	for _, block := range s.blocks {
		b := way.newBruteForce(s, block)
		blocks, first = append(blocks, b), first.or(b.judge())
	}
	for _, a := range s.actions {
		if a.op == formats.Action && a.snapshot != 0 && first.read == nil {
			first = judgeSnapshot(blocks, a)
		}
	}
	for _, b := range blocks {
		if first.read == nil {
			first = b.judgeRetries()
		}
	}
	return first
}

func (way settings) newBruteForce(s story, block uint64) *bruteForce {
	b := &bruteForce{
		story: s, settings: way, atomic: way.contract == formats.Linearizable, block: block,
		initial: &action{op: formats.Zero, call: -2, ret: -1, outcome: formats.OK},
		over:    map[*action]int{}, fenced: map[*action]int{}, ruledOut: map[*action]int{},
	}
	if b.writes = []*action{b.initial}; s.header.Device.Used || way.unzeroed {
		b.initial.op = 0
	}
	if s.header.Has(formats.FeatureBase) {
		b.known = content{s.first[block]}.unnamed()
	}
	for _, a := range s.actions {
		switch {
		case a.op == formats.Crash:
			b.outages = append(b.outages, [2]*action{a})
		case a.op == formats.Recover:
			b.outages[len(b.outages)-1][1] = a
		case !a.covers(block) || a.outcome == formats.Fail || a.snapshot != 0:
		case a.changes():
			if s.valueIn(a.value, block) != a.value {
				zeros := *a
				zeros.value, a = 0, &zeros
			}
			b.writes = append(b.writes, a)
		case a.outcome == formats.OK && a.saw[block-a.block][0].Content != formats.Unstated:
			b.reads = append(b.reads, a)
		}
	}
	slices.SortFunc(b.reads, func(x, y *action) int { return x.ret - y.ret })
	for _, w := range b.writes {
		b.fenced[w] = b.fenceOf(w)
		if b.over[w] = b.fenced[w]; w.outcome == formats.OK || w.op == formats.Discard && w.flags&formats.Replied != 0 && !b.atomic {
			b.over[w] = w.ret
		}
	}
	return b
}

// fenceOf is the end of the first outage or restart by which an unknown write had ended, and its server too.
func (b *bruteForce) fenceOf(w *action) int {
	var deadSince int
	for i, a := range b.actions {
		before := deadSince
		switch {
		case a.op == formats.Crash && a.flags&formats.Fenced != 0:
			deadSince = a.ret
			continue
		case a.kind == formats.ActionRestart:
			before = b.actions[i+slices.IndexFunc(b.actions[i:], func(r *action) bool { return r.op == formats.Reopen })].call
		case a.op != formats.Recover:
			continue
		}
		if w.outcome == formats.Unknown && w.call < before && w.ret < a.ret {
			return a.ret
		}
	}
	return never
}

// outageIn reports whether an outage touches the time from from to to.
func (b *bruteForce) outageIn(from, to int) bool {
	return slices.ContainsFunc(b.outages, func(o [2]*action) bool { return o[0].call < to && from < o[1].ret })
}

func (b *bruteForce) acknowledged(w *action) bool {
	return w.outcome == formats.OK && !b.outageIn(w.call, w.ret)
}

func (b *bruteForce) durableBy(w *action, t int) bool {
	return !b.header.Device.WriteCache || w.flags&formats.FUA != 0 || slices.ContainsFunc(b.actions, func(f *action) bool {
		return f.op == formats.Flush && f.outcome == formats.OK && f.path == w.path && w.ret < f.call && f.ret < t && !b.outageIn(w.call, f.ret) &&
			!slices.ContainsFunc(b.actions, func(r *action) bool {
				return r.op == formats.Reopen && r.path == w.path && r.call < f.ret && w.call < r.ret
			})
	})
}

// candidates are the writes that a read from call to ret may see, or else that a crash at that time may leave.
func (b *bruteForce) candidates(call, ret int, crash bool) (all []*action) {
	for _, w := range b.writes {
		superseded := slices.ContainsFunc(b.writes, func(later *action) bool {
			return b.acknowledged(later) && b.over[w] < later.call && later.ret < call && (!crash && !b.outageIn(later.call, ret) || b.durableBy(later, call))
		})
		if at, out := b.ruledOut[w]; w.call < ret && !superseded && (!out || at > ret) {
			all = append(all, w)
		}
	}
	return all
}

func anyDiscard(writes []*action) bool {
	return slices.ContainsFunc(writes, func(w *action) bool { return w.op == formats.Discard })
}

func wrote(w *action, piece formats.Run) bool {
	return w.op != 0 && w.op != formats.Discard && piece == formats.Run{Value: w.value}
}

// mayBeFirst reports whether a piece can be of the first content, of which known is known.
// If blurred, a write may have torn that too slightly to be recognised.
func (b *bruteForce) mayBeFirst(known, saw content, piece formats.Run, blurred bool) bool {
	hasBase := b.header.Has(formats.FeatureBase)
	switch {
	case b.unzeroed:
		return b.mayPredate(piece) || piece.Content == formats.Misplaced || piece.Content == formats.Stamped && formats.Stamp(piece.Value).Repeated()
	case !b.mayPredate(piece):
		return false
	case known == nil || known.head().Content == saw.head().Content && known.head().Value == saw.head().Value:
		return true
	case known[0].Content == formats.Stamped:
		return piece == known[0]
	case len(saw) > 1:
		return piece.Content != formats.Stamped || piece.Value == 0
	}
	return piece.Content != formats.Stamped && blurred && (hasBase || known[0].Content != formats.Stamped)
}

// sources returns the candidates that a piece can be from.
func (b *bruteForce) sources(r *action, candidates []*action, piece formats.Run) []*action {
	return slices.DeleteFunc(slices.Clone(candidates), func(w *action) bool {
		return !wrote(w, piece) && (w.op != 0 || !b.mayBeFirst(b.known, b.judged(r, candidates), piece, !b.atomic && b.writtenBy(r.ret)))
	})
}

func (b *bruteForce) writtenBy(t int) bool { return len(b.writes) > 1 && b.writes[1].call < t }

func isStray(piece formats.Run) bool { return piece.Content == formats.Garbage && piece.Other != 0 }

// hasSliver reports whether some candidate does not otherwise show, so that stray bytes may be of it.
func (b *bruteForce) hasSliver(saw content, candidates []*action) bool {
	zeros := slices.ContainsFunc(candidates, func(w *action) bool {
		return wrote(w, formats.Run{}) || w.op == 0 && slices.Equal(b.known, stamped(0))
	})
	hidden := slices.ContainsFunc(candidates, func(w *action) bool { return w.value != 0 && !slices.Contains(saw, formats.Run{Value: w.value}) })
	if len(saw) == 1 {
		return !b.atomic && zeros && hidden
	}
	return !b.atomic && (hidden || zeros && !slices.Contains(saw, formats.Run{}))
}

// splitByCrash reports whether the sectors of a mix may have survived apart.
func (b *bruteForce) splitByCrash(r *action, seen []*action) bool {
	recovered := b.lastOutage(r.call)[1].ret
	return b.header.Device.BlockBytes > b.header.Device.SectorBytes && b.outageIn(b.newest(r).call, r.ret) &&
		(b.outageIn(r.call, r.ret) || !slices.ContainsFunc(seen, func(w *action) bool { return w.value != 0 && !formats.Stamp(w.value).Repeated() && w.call > recovered }))
}

// newest is the write that a read is held to: of those that it must not miss, the one that was called last.
func (b *bruteForce) newest(r *action) (last *action) {
	for _, w := range b.writes {
		if w == b.initial || b.acknowledged(w) && w.ret < r.call && (!b.outageIn(r.call, r.ret) || b.durableBy(w, r.call)) {
			last = w
		}
	}
	return last
}

func (b *bruteForce) judge() verdict {
	var rested []*action
	for _, r := range b.reads {
		candidates := b.candidates(r.call, r.ret, false)
		saw := b.judged(r, candidates).plain()
		if anyDiscard(candidates) {
			continue
		}
		var seen []*action
		var wrong content
		allFirst := true
		for _, piece := range saw {
			from := b.sources(r, candidates, piece)
			if seen = append(seen, from...); len(from) == 0 && (!isStray(piece) || !b.hasSliver(saw, candidates)) {
				wrong = append(wrong, piece)
			}
			allFirst = allFirst && slices.Contains(from, b.initial)
		}
		if !b.atomic || b.splitByCrash(r, seen) {
			wrong = slices.DeleteFunc(wrong, func(piece formats.Run) bool {
				return slices.ContainsFunc(candidates, func(w *action) bool { return mayBeTornFrom(w, piece, candidates) })
			})
		}
		switch {
		case len(wrong) > 0:
			return verdict{r, b.names(r, candidates, wrong)}
		case b.atomic && len(saw) > 1 && !b.splitByCrash(r, seen) && (!b.unzeroed || !allFirst):
			return verdict{r, []string{"torn"}}
		case b.atRest(r, candidates) && !b.mayDiffer(candidates, r):
			for _, earlier := range rested {
				if !b.changedIn(earlier.call, r.ret) && !slices.Equal(earlier.saw[b.block-earlier.block].plain(), r.saw[b.block-r.block].plain()) {
					return verdict{r, []string{"unstable"}}
				}
			}
			rested = append(rested, r)
		}
		b.learn(r, candidates, seen)
	}
	return verdict{}
}

func (b *bruteForce) learn(r *action, candidates, seen []*action) {
	saw := b.judged(r, candidates).plain()
	if isVague(saw, candidates) {
		return
	}
	if len(saw) == 1 && b.known == nil && b.initial.op == 0 && slices.Equal(seen, []*action{b.initial}) && !b.unstable &&
		(saw[0].Content == formats.Stamped || b.atomic || !b.writtenBy(r.ret)) {
		b.known = saw
	}
	if b.outageIn(r.call, r.ret) {
		return
	}
	for _, piece := range saw {
		// An unknown write that was seen has taken effect, and cannot do so again once it has been answered.
		if from := b.sources(r, candidates, piece); len(from) == 1 && from[0].outcome == formats.Unknown && (from[0].flags&formats.Replied != 0 || b.atomic) {
			b.over[from[0]] = min(b.over[from[0]], max(from[0].ret, r.ret))
		}
	}
	if !b.unstable && b.contract != formats.Relaxed && !slices.ContainsFunc(saw, isStray) {
		b.fixSurvivors(r, candidates, seen)
	}
}

func (b *bruteForce) changedIn(from, to int) bool {
	return b.outageIn(from, to) || slices.ContainsFunc(b.writes, func(w *action) bool {
		return w.call < to && (from < w.ret || w.outcome == 0 || from < b.fenced[w] && b.fenced[w] < to)
	})
}

// unsettled reports whether an unknown write may yet land, or have reached only some replicas.
func (b *bruteForce) unsettled(r *action, w *action) bool {
	return w.outcome != formats.OK && b.fenced[w] > r.call
}

func (b *bruteForce) atRest(r *action, candidates []*action) bool {
	return !b.unstable && !b.changedIn(r.call, r.ret) && !slices.ContainsFunc(candidates, func(w *action) bool {
		return b.unsettled(r, w) || b.unzeroed && w == b.initial
	})
}

// mayDiffer reports whether the contract is relaxed, and one of some writes is known, by the end of a read, to have raced or been cut off.
func (b *bruteForce) mayDiffer(writes []*action, r *action) bool {
	return b.contract == formats.Relaxed && slices.ContainsFunc(writes, func(w *action) bool {
		raced := slices.ContainsFunc(b.writes, func(other *action) bool {
			return other.call < w.call && (w.call < other.ret || other.outcome == 0)
		})
		unflushed := slices.ContainsFunc(b.outages, func(o [2]*action) bool {
			return w != b.initial && w.call < o[0].call && o[0].call < r.ret && !b.durableBy(w, o[0].call)
		})
		return raced || unflushed || w.outcome != 0 && w.ret < r.ret && !b.acknowledged(w)
	})
}

func (b *bruteForce) lastOutage(before int) [2]*action {
	last := [2]*action{{}, {}}
	for _, o := range b.outages {
		if o[1].ret < before {
			last = o
		}
	}
	return last
}

func (b *bruteForce) fixSurvivors(r *action, candidates, seen []*action) {
	outage := b.lastOutage(r.call)
	recovered := outage[1].ret
	doubtful := slices.ContainsFunc(b.actions, func(a *action) bool {
		if !a.covers(b.block) || a.outcome == formats.Fail && a.changes() || a.snapshot != 0 {
			return false
		}
		acknowledgedInOutage := a.changes() && a.outcome == formats.OK && outage[0].call < a.ret && a.ret < recovered
		return acknowledgedInOutage || a.call < recovered && (a.ret > r.ret || a.outcome == 0)
	})
	if recovered == 0 || doubtful || slices.ContainsFunc(seen, func(w *action) bool { return b.over[w] > recovered }) ||
		slices.ContainsFunc(candidates, func(w *action) bool { return b.unsettled(r, w) && b.over[w] <= r.ret }) {
		return
	}
	for _, w := range candidates {
		if b.over[w] <= recovered && !slices.Contains(seen, w) {
			b.ruledOut[w] = r.ret
		}
	}
}
