package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// judgeSnapshot tries every moment of a snapshot's command. The blocks have been judged, and found legal.
func judgeSnapshot(blocks []*bruteForce, taking *action) (first verdict) {
	var common []int
	for moment := taking.call + 1; moment < taking.ret; moment += 2 {
		common = append(common, moment)
	}
	moments := slices.Clone(common)
	var last *action
	for _, b := range blocks {
		held := map[int][]*action{}
		var ever []*action
		for _, moment := range moments {
			held[moment] = b.candidates(moment, moment, b.header.SnapshotHolds != formats.HoldsAcknowledged)
			for _, w := range held[moment] {
				if !slices.Contains(ever, w) {
					ever = append(ever, w)
				}
			}
		}
		reads := b.readsOf(taking)
		for _, r := range reads {
			saw := r.saw[b.block-r.block]
			for _, piece := range saw.plain() {
				if (isStray(piece) || isAnonymous(piece) && isStray(saw.unnamed()[0])) && !b.atomic && len(ever) > 1 {
					continue
				}
				misses := func(moment int) bool { return !b.inSnapshot(held[moment], ever, saw, piece) }
				if len(slices.DeleteFunc(slices.Clone(moments), misses)) == 0 {
					first = first.or(verdict{r, b.snapshotNames(taking, r, reads[0], ever, saw)})
				}
				common = slices.DeleteFunc(common, misses)
			}
			excused := anyDiscard(ever) || b.unzeroed && slices.Contains(ever, b.initial)
			apart := b.header.SnapshotHolds != formats.HoldsAcknowledged && b.header.Device.BlockBytes > b.header.Device.SectorBytes
			switch earlier := reads[0].saw[b.block-reads[0].block]; {
			case len(saw) > 1 && b.atomic && !apart && !excused:
				first = first.or(verdict{r, []string{"torn"}})
			case !excused && !b.unstable && !b.mayDiffer(ever, r) && !slices.Equal(earlier, saw):
				first = first.or(verdict{r, []string{"snapshot-changed"}})
			}
			last = r
		}
	}
	if first.read == nil && len(common) == 0 {
		return verdict{last, []string{"snapshot-torn"}}
	}
	return first
}

// readsOf lists the reads of the block in a snapshot, up to the next crash.
func (b *bruteForce) readsOf(taking *action) (reads []*action) {
	for _, r := range b.actions {
		if r.op == formats.Read && r.snapshot == taking.snapshot && r.outcome == formats.OK && r.covers(b.block) && !b.outageIn(taking.call, r.ret) {
			reads = append(reads, r)
		}
	}
	slices.SortFunc(reads, func(x, y *action) int { return x.ret - y.ret })
	return reads
}

// inSnapshot reports whether one of some writes explains a piece. Of first content, only a base is known in a snapshot.
func (b *bruteForce) inSnapshot(held, ever []*action, saw content, piece formats.Run) bool {
	var known content
	if b.header.Has(formats.FeatureBase) {
		known = b.known
	}
	blurred := !b.atomic && slices.ContainsFunc(ever, func(w *action) bool { return w.op == formats.Write || w.op == formats.Zero })
	unnamed := piece
	if isAnonymous(piece) {
		saw = saw.unnamed()
		unnamed = saw[0]
	}
	mayMix := !b.atomic || b.header.SnapshotHolds != formats.HoldsAcknowledged && b.header.Device.BlockBytes > b.header.Device.SectorBytes ||
		b.unzeroed && slices.Contains(ever, b.initial)
	return slices.ContainsFunc(held, func(w *action) bool {
		return w.op == formats.Discard || wrote(w, piece) || w.op == 0 && b.mayBeFirst(known, saw, unnamed, blurred) || mayMix && mayBeTornFrom(w, unnamed, ever)
	})
}

func (b *bruteForce) snapshotNames(taking, r, earliest *action, ever []*action, saw content) (names []string) {
	for _, piece := range saw.plain() {
		writtenLater := slices.ContainsFunc(b.writes, func(w *action) bool { return wrote(w, piece) && taking.ret < w.call && w.call < r.ret })
		switch hasBase := b.header.Has(formats.FeatureBase); {
		case b.inSnapshot(ever, ever, saw, piece):
		case piece.Content == formats.Misplaced:
			names = append(names, "misdirected")
		case hasBase && b.mayPredate(piece) && slices.Contains(ever, b.initial):
			names = append(names, "wrong-base")
		case piece.Content != formats.Stamped && piece.Content != formats.Base && (hasBase || b.initial.op != 0 || !b.mayPredate(piece) || isStray(piece)):
			names = append(names, "corrupt")
		case b.phantom(piece, r.ret) != nil:
			names = append(names, b.phantom(piece, r.ret)...)
		case writtenLater || r != earliest:
			names = append(names, "snapshot-changed")
		case len(b.readsOf(taking)) > 1:
			// Which of two reads that overlap is the earlier is a matter of taste.
			names = append(names, "snapshot-lost", "snapshot-changed")
		default:
			names = append(names, "snapshot-lost")
		}
	}
	return names
}

// judgeRetries is the rule that data which never reads is lost. The retries come one after another.
func (b *bruteForce) judgeRetries() verdict {
	const needed = 30
	var rounds []*action
	for _, r := range b.actions {
		if !r.covers(b.block) || r.op != formats.Read || r.snapshot != 0 {
			continue
		}
		overwritten := len(rounds) > 0 && slices.ContainsFunc(b.writes, func(w *action) bool { return rounds[0].call < w.call && w.call < r.call })
		switch {
		case r.outcome == formats.OK:
			if !overwritten || slices.ContainsFunc(b.candidates(r.call, r.ret, false), func(w *action) bool {
				return w.call < rounds[0].call && wrote(w, r.saw[b.block-r.block].plain().head())
			}) {
				rounds = nil
			}
		case r.flags&formats.Retry == 0 || r.count > 1 || len(rounds) == needed || !b.mustRead(r):
		case len(rounds) == 0 || overwritten:
			rounds = []*action{r}
		case slices.ContainsFunc(b.actions, func(other *action) bool {
			return other.op == formats.Read && other.snapshot == 0 && other.outcome == formats.OK && rounds[len(rounds)-1].call < other.call && other.ret < r.call
		}):
			rounds = append(rounds, r)
		}
	}
	if len(rounds) < needed {
		return verdict{}
	}
	return verdict{rounds[needed-1], []string{"unreadable"}}
}

// mustRead reports whether the block holds acknowledged data, which no discard, unknown write or write at stake in a crash has touched since.
func (b *bruteForce) mustRead(r *action) bool {
	newest := b.newest(r)
	if newest == b.initial || b.changedIn(r.call, r.ret) || anyDiscard(b.candidates(r.call, r.ret, false)) {
		return false
	}
	return !slices.ContainsFunc(b.writes[1:], func(w *action) bool {
		if w.call > r.call {
			return false
		}
		doubtUntil := 0
		if !b.acknowledged(w) {
			doubtUntil = b.over[w]
		}
		for _, o := range b.outages {
			superseded := slices.ContainsFunc(b.writes, func(later *action) bool {
				return b.acknowledged(later) && max(w.ret, doubtUntil) < later.call && later.ret < o[0].call && b.durableBy(later, o[0].call)
			})
			if w.call < o[1].ret && o[1].ret < r.call && !superseded && (doubtUntil > 0 || !b.durableBy(w, o[0].call)) {
				doubtUntil = max(doubtUntil, o[1].ret)
			}
		}
		return doubtUntil > newest.call
	})
}
