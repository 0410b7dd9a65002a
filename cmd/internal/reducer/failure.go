package reducer

import (
	"errors"
	"io"
	"slices"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

// failure is a run as it really went, and the finding that it gave.
type failure struct {
	Run
	finding checker.Finding
	// requests counts the run's.
	requests int
}

// accused is the operation that completes a finding's proof.
func accused(f checker.Finding) (last formats.Operation) {
	for _, op := range f.Witness {
		if op.Call.Count > 0 && op.OutcomeRow >= last.OutcomeRow {
			last = op
		}
	}
	return last
}

// blocksOf lists the places that a finding involves. Misdirected data has two.
func blocksOf(f checker.Finding, blockBytes int64) (blocks []int64) {
	for _, op := range slices.Backward(f.Witness) {
		if op.Call.Count > 0 {
			blocks = append(blocks, int64(op.Call.Block))
		}
		for _, seen := range op.Outcome.Seen {
			if seen.Content == formats.Misplaced {
				blocks = append(blocks, int64(op.Call.Block)+int64(seen.Other)/blockBytes)
			}
		}
	}
	slices.Sort(blocks)
	return slices.Compact(blocks)
}

// touches reports whether an operation reaches into the aligned chunk around one of the blocks.
func touches(op formats.Operation, blocks []int64, chunkBlocks int64) bool {
	return slices.ContainsFunc(blocks, func(block int64) bool { return spanOf(op).within(chunkAt(block, max(chunkBlocks, 1))).count() > 0 })
}

// maxLeadUp bounds the operations that are taken from a long log: the newest, and the older ones near the finding.
const maxLeadUp = 1 << 19

// leadUp reads the part of a log that led to a finding. Of a replay with rounds that is one round, and all of it if wholeRound is set.
// Operations keep their IDs and rows, and each has an outcome.
func leadUp(log formats.Reader, f checker.Finding, wholeRound bool) (Run, error) {
	var (
		r         = Run{Header: log.Header()}
		open      = map[uint64]int{}
		row, last uint64
		now       int64
	)
	for _, op := range f.Witness {
		last = max(last, op.CallRow, op.OutcomeRow)
	}
	blocks := blocksOf(f, r.blockBytes())
	add := func(e formats.Event) (more bool) {
		switch i, isOpen := open[e.ID]; {
		case e.Phase == formats.Note:
			if e.Detail != nil && e.Detail.Key == replaylog.NoteRound {
				if row > last {
					return false
				}
				r.Ops = r.Ops[:0]
				clear(open)
			}
		case e.Phase == formats.Call && (wholeRound || row <= last || e.Op == formats.Recover && len(open) > 0):
			open[e.ID], r.Ops = len(r.Ops), append(r.Ops, formats.Operation{Call: e, CallRow: row})
		case isOpen:
			e.Seen = slices.Clone(e.Seen)
			r.Ops[i].Outcome, r.Ops[i].OutcomeRow = e, row
			delete(open, e.ID)
		}
		return wholeRound || row < last || len(open) > 0
	}
	for more := true; more; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) || err != nil && row > last {
			break
		} else if err != nil {
			return r, err
		}
		for i := 0; i < len(events) && more; i, row = i+1, row+1 {
			more, now = add(events[i]), events[i].TimeNs
		}
		if len(r.Ops) > 2*maxLeadUp {
			r.forgetFarOnes(blocks, open)
		}
	}
	for _, i := range open {
		r.Ops[i].Outcome, r.Ops[i].OutcomeRow = formats.Event{Phase: formats.Unknown, TimeNs: now}, row
	}
	return r, nil
}

// forgetFarOnes thins out the older operations, and finds the open ones again.
func (r *Run) forgetFarOnes(blocks []int64, open map[uint64]int) {
	const nearBytes = 1 << 20
	older, newer := r.Ops[:len(r.Ops)-maxLeadUp], r.Ops[len(r.Ops)-maxLeadUp:]
	older = slices.DeleteFunc(older, func(op formats.Operation) bool {
		return !isAction(op) && !touches(op, blocks, nearBytes/r.blockBytes())
	})
	r.Ops = slices.Concat(older[max(len(older)-maxLeadUp/2, 0):], newer)
	clear(open)
	for i, op := range r.Ops {
		if op.Outcome.Phase == 0 {
			open[op.Call.ID] = i
		}
	}
}

// standAlone makes one round of a replay a log of its own. To that log, what earlier rounds wrote is data from before the run.
func (r *Run) standAlone() {
	if !slices.ContainsFunc(r.Ops, func(op formats.Operation) bool { return op.Call.Flags&formats.Retry != 0 }) {
		// The recorder's other requests only prove that the paths agree.
		r.Ops = slices.DeleteFunc(r.Ops, func(op formats.Operation) bool {
			return replaylog.FromRecorder(r.Header, &op.Call) && op.Call.Op != formats.Recover && op.Call.Op != formats.Reopen
		})
	}
	stamps := map[uint64]bool{0: true}
	for _, op := range r.Ops {
		if op.Call.Op == formats.Write {
			stamps[op.Call.Value] = true
		}
	}
	origin := r.Ops[0].Call.TimeNs
	for i := range r.Ops {
		op := &r.Ops[i]
		op.Call.TimeNs, op.Outcome.TimeNs = op.Call.TimeNs-origin, op.Outcome.TimeNs-origin
		for j, seen := range op.Outcome.Seen {
			if (seen.Content == formats.Stamped || seen.Content == formats.Misplaced) && !stamps[seen.Value] {
				op.Outcome.Seen[j], r.Header.Device.Used = formats.Run{Content: formats.OtherRun, Value: seen.Value ^ seen.Other<<20, Count: seen.Count}, true
			}
		}
	}
}
