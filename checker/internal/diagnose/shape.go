package diagnose

import (
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
)

// maxChanges of a read's range are remembered. To forget older ones can only understate the damage.
const maxChanges = 512

// A shape gathers what the whole range of the read at fault should have held.
type shape struct {
	damage
	// onlyMissed says that a later write need not be there, as after a crash or in a snapshot.
	onlyMissed bool
	// crashRow is where the last outage before the read ended.
	crashRow uint64
	changes  []*formats.Operation
	// last is the last write of the symptom's block, unless a discard came after it.
	last *formats.Operation
}

// consider takes operations in the order of their outcomes.
func (s *shape) consider(op *formats.Operation) {
	if op.CallRow > endRow(s.read) || op.Outcome.Phase == formats.Fail {
		return
	}
	if op.Call.Op == formats.Crash || op.Call.Op == formats.Recover {
		s.crashRow = max(s.crashRow, endRow(op))
	}
	if !changes(op) || blocksOf(op).within(blocksOf(s.read)).count() == 0 {
		return
	}
	op = reread.Keep(op)
	if len(s.changes) == 2*maxChanges {
		s.changes = slices.Delete(s.changes, 0, maxChanges)
	}
	s.changes = append(s.changes, op)
	switch {
	case !blocksOf(op).holds(s.block) || !s.settled(op):
	case op.Call.Op != formats.Write && s.last != nil && concurrent(op, s.last):
		// Of the two, the data is what its owner will miss.
	case op.Call.Op == formats.Discard:
		s.last = nil
	default:
		s.last = op
	}
}

func (s *shape) settled(op *formats.Operation) bool {
	return op.Outcome.Phase == formats.OK && returnedBefore(op, s.read)
}

// wrong lists, in order, every stretch in which the read found what cannot be right.
func (s *shape) wrong() (all []extent) {
	edges := []uint64{s.blocks.start, s.blocks.end}
	for _, op := range append(s.changes, s.read) {
		edges = append(edges, blocksOf(op).start, blocksOf(op).end)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for run, blocks := range stretches(s.read) {
		for start := blocks.start; start < blocks.end; {
			next, _ := slices.BinarySearch(edges, start+1)
			end := min(edges[next], blocks.end)
			switch n := len(all); {
			case !s.blocks.holds(start) && !s.cannotHold(start, run):
			case n > 0 && all[n-1].end == start:
				all[n-1].end = end
			default:
				all = append(all, extent{start, end})
			}
			start = end
		}
	}
	return all
}

func (s *shape) cannotHold(block uint64, run formats.Run) bool {
	var due *formats.Operation
	if s.missed != nil && blocksOf(s.missed).holds(block) {
		due = s.missed
	}
	for _, op := range s.changes {
		if !s.onlyMissed && blocksOf(op).holds(block) && s.settled(op) && op.CallRow > s.crashRow && (due == nil || op.CallRow > due.CallRow) {
			due = op
		}
	}
	if due == nil || isDataOf(run, due) || !isOldContent(run) {
		return run.Content == s.saw.Content && due != nil && (run.Content == formats.Misplaced || run.Content == formats.Untouched)
	}
	return !slices.ContainsFunc(s.changes, func(op *formats.Operation) bool {
		superseded := op.Outcome.Phase == formats.OK && returnedBefore(op, due)
		return blocksOf(op).holds(block) && !superseded && (op.Call.Op == formats.Discard || isDataOf(run, op))
	})
}

// words describes all that is wrong, given that wrong holds the stretch around the symptom.
func (s *shape) words(d formats.Device, wrong []extent) string {
	if len(wrong) == 1 && wrong[0] == s.blocks {
		return s.damage.words(d)
	}
	read, span := blocksOf(s.read), hull(wrong)
	var blocks uint64
	for _, e := range wrong {
		blocks += e.count()
	}
	whole := fmt.Sprintf("the %s's %s is wrong", describe.Noun(s.read.Call.Op), describe.ExactLength(d, read.count()))
	if len(wrong) == 1 {
		return part(d, span, read) + " " + whole + position(d, span, read)
	}
	// What survived inside may be the clue, so the range is worth naming even if it is the read's.
	words := fmt.Sprintf("%s of %s, in %d stretches: all but %s of one range%s",
		describe.ExactLength(d, blocks), whole, len(wrong), describe.ExactLength(d, span.count()-blocks), position(d, span, extent{}))
	if len(wrong) == 2 {
		between, _ := contentAt(s.read, wrong[0].end)
		words += fmt.Sprintf("; the read found %s at %s", describe.Kind(between), describe.Offset(d, wrong[0].end))
	}
	return words
}

// destroyed is the write whose place the wrong content has taken, where the witness does not name it.
func (s *shape) destroyed() *formats.Operation {
	if s.missed != nil || s.last == nil || s.read.Call.Snapshot != 0 || s.saw.Content == formats.Untouched || isDataOf(s.saw, s.last) {
		return nil
	}
	return s.last
}

// hull is the smallest extent that holds some, which are in order.
func hull(some []extent) extent { return extent{some[0].start, some[len(some)-1].end} }
