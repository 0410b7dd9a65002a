package diagnose

import (
	"math"
	"slices"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// A symptom is what a witness shows: one read that found the wrong thing in one block.
type symptom struct {
	read  *formats.Operation
	block uint64
	saw   formats.Run
	// missed is the newest change of the block that had returned before the read, or nil.
	missed *formats.Operation
}

// newSymptom takes the last read that did not find the newest write, or else the last read.
// Where two reads disagree it takes the last in any case, as the finding's summary does.
func newSymptom(f result.Finding) (s symptom, ok bool) {
	witness := f.Witness
	for i := range slices.Backward(witness) {
		read := &witness[i]
		if !observes(read) || read.Call.Count == 0 {
			continue
		}
		candidate := symptom{read: read, block: read.Call.Block}
		candidate.saw, _ = contentAt(read, candidate.block)
		for j := range witness {
			op := &witness[j]
			if stores(op) && blocksOf(op).holds(candidate.block) && returnedBefore(op, capture(witness, read)) {
				candidate.missed = op
			}
		}
		if candidate.missed != nil && !isDataOf(candidate.saw, candidate.missed) {
			return candidate, true
		}
		if candidate.missed = nil; !ok {
			s, ok = candidate, true
		}
		if f.Rule == "unstable" {
			break
		}
	}
	return s, ok
}

// capture is the operation that fixed what a read was to find: the taking of its snapshot, or the read itself.
func capture(witness []formats.Operation, read *formats.Operation) *formats.Operation {
	for i := range witness {
		if op := &witness[i]; op.Call.Op == formats.Action && op.Call.Snapshot > 0 && op.Call.Snapshot == read.Call.Snapshot {
			return op
		}
	}
	return read
}

// source is the block whose data the read found in place of its own.
func (s symptom) source(d formats.Device) (block uint64, ok bool) {
	if s.saw.Content != formats.Misplaced || d.BlockBytes <= 0 {
		return 0, false
	}
	return s.block + uint64(int64(s.saw.Other)/d.BlockBytes), true
}

// An extent is the blocks from start up to end.
type extent struct{ start, end uint64 }

func blocksOf(op *formats.Operation) extent {
	return extent{op.Call.Block, op.Call.Block + uint64(op.Call.Count)}
}

func (e extent) count() uint64           { return e.end - e.start }
func (e extent) holds(block uint64) bool { return e.start <= block && block < e.end }

// nearest is the block of e, which is not empty, that lies closest to block.
func (e extent) nearest(block uint64) uint64 { return min(max(block, e.start), e.end-1) }

// gap counts the blocks between two extents.
func (e extent) gap(other extent) uint64 {
	start := max(e.start, other.start)
	return start - min(start, e.end, other.end)
}

func (e extent) within(other extent) extent {
	start := max(e.start, other.start)
	return extent{start, max(start, min(e.end, other.end))}
}

// stretches yields what a read found, with the blocks of each content.
func stretches(read *formats.Operation) func(yield func(formats.Run, extent) bool) {
	return func(yield func(formats.Run, extent) bool) {
		start := read.Call.Block
		for _, run := range read.Outcome.Seen {
			if end := start + uint64(run.Count); end > start && !yield(run, extent{start, end}) {
				return
			}
			start += uint64(run.Count)
		}
	}
}

func contentAt(read *formats.Operation, block uint64) (_ formats.Run, ok bool) {
	for run, blocks := range stretches(read) {
		if blocks.holds(block) {
			run.Count = 1
			return run, true
		}
	}
	return formats.Run{Content: formats.Unstated}, false
}

func isZeros(run formats.Run) bool {
	return run.Value == 0 && (run.Content == formats.Stamped || run.Content == formats.Base)
}

// isDataOf reports whether run is what a write, or a write of zeros, stores.
func isDataOf(run formats.Run, write *formats.Operation) bool {
	if write.Call.Op == formats.Zero || write.Call.Value == 0 {
		return isZeros(run)
	}
	if isZeros(run) {
		return formats.Stamp(write.Call.Value).Pattern() == formats.Sparse
	}
	return run.Content == formats.Stamped && run.Value == write.Call.Value
}

func observes(op *formats.Operation) bool {
	return op.Call.Op == formats.Read || op.Call.Op == formats.Extents
}

func stores(op *formats.Operation) bool {
	return op.Call.Op == formats.Write || op.Call.Op == formats.Zero
}

func unmaps(op *formats.Operation) bool {
	return op.Call.Op == formats.Discard || op.Call.Op == formats.Zero
}

func changes(op *formats.Operation) bool { return stores(op) || unmaps(op) }

// endRow is that of the outcome, even an unknown one: a guess is about what is likely, not about what is allowed.
func endRow(op *formats.Operation) uint64 {
	if op.Outcome.Phase == 0 {
		return math.MaxUint64
	}
	return op.OutcomeRow
}

func returnedBefore(a, b *formats.Operation) bool { return endRow(a) < b.CallRow }

func concurrent(a, b *formats.Operation) bool { return !returnedBefore(a, b) && !returnedBefore(b, a) }
