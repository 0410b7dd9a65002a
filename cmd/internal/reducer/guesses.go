package reducer

import (
	"cmp"
	"slices"

	"github.com/stampede/stampede/formats"
)

// guesses lists the parts of a failure that are likely to fail by themselves, shortest first. The last is all of it.
// Most causes are a recent request to the same chunk, so this saves delta debugging most of its tries.
func (f *failure) guesses() (all [][]formats.Operation) {
	requests, blocks := f.Requests(), blocksOf(f.finding, f.blockBytes())
	named := map[uint64]bool{}
	for _, op := range slices.Concat(f.finding.Witness, f.finding.Suspects) {
		named[op.Call.ID] = true
	}
	// guess takes the operations that the finding names, and the newest of those that are wanted.
	guess := func(newest int, wanted func(formats.Operation) bool) {
		var part []formats.Operation
		for _, op := range slices.Backward(requests) {
			if named[op.Call.ID] {
				part = append(part, op)
			} else if newest > 0 && wanted(op) {
				part, newest = append(part, op), newest-1
			}
		}
		slices.Reverse(part)
		if part = withoutOrphans(part); len(part) > 0 {
			all = append(all, part)
		}
	}
	near := func(chunkBytes int64) func(formats.Operation) bool {
		return func(op formats.Operation) bool { return touches(op, blocks, chunkBytes/f.blockBytes()) }
	}
	racesWitness := func(op formats.Operation) bool {
		return slices.ContainsFunc(f.finding.Witness, func(w formats.Operation) bool {
			return !isAction(w) && op.CallRow < w.OutcomeRow && w.CallRow < op.OutcomeRow
		})
	}
	everything := func(formats.Operation) bool { return true }

	guess(0, everything)
	guess(16, near(64<<10))
	guess(64, near(1<<20))
	guess(128, func(op formats.Operation) bool { return racesWitness(op) || near(64<<10)(op) })
	guess(512, func(op formats.Operation) bool { return op.Call.Count == 0 || near(4<<20)(op) })
	guess(len(requests), func(op formats.Operation) bool { return isAction(op) || near(4<<20)(op) })
	guess(len(requests)/16, everything)
	guess(len(requests)/4, everything)
	guess(len(requests), everything)
	// A long request is slow, and seldom reaches the place at the moment of the race.
	for _, whole := range all[:min(len(all), 2)] {
		for _, w := range []window{{64 << 10, 1}, {64 << 10, 0}} {
			part := slices.Clone(whole)
			for i := range part {
				w.cut(&part[i], blocks, f.blockBytes())
			}
			all = append([][]formats.Operation{part}, all...)
		}
	}
	slices.SortStableFunc(all, func(a, b []formats.Operation) int { return cmp.Compare(len(a), len(b)) })
	return slices.CompactFunc(all, func(a, b []formats.Operation) bool {
		return slices.EqualFunc(a, b, func(x, y formats.Operation) bool { return x.CallRow == y.CallRow && spanOf(x) == spanOf(y) })
	})
}
