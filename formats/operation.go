package formats

import (
	"cmp"
	"errors"
	"io"
	"slices"
)

// Operation is a call together with its outcome.
type Operation struct {
	Call Event
	// Outcome has a Phase of 0 if the log holds none, which counts as Unknown.
	Outcome Event
	// CallRow and OutcomeRow are the positions of the two events in their log.
	CallRow, OutcomeRow uint64
}

// Pair reads a whole log into memory, in call order and without its notes.
// With an error, ErrCut included, it returns the operations before it.
func Pair(r Reader) ([]Operation, error) {
	var ops []Operation
	for row := uint64(0); ; {
		events, err := r.Next()
		if errors.Is(err, io.EOF) {
			return ops, nil
		} else if err != nil {
			return ops, err
		}
		for _, e := range events {
			e.Seen = slices.Clone(e.Seen)
			switch e.Phase {
			case Call:
				ops = append(ops, Operation{Call: e, CallRow: row})
			case OK, Fail, Unknown:
				ops[e.ID].Outcome, ops[e.ID].OutcomeRow = e, row
			case Note:
			}
			row++
		}
	}
}

// Events turns any choice of a log's operations into the events of a log of
// their own: in the order of their rows, and numbered afresh.
func Events(ops []Operation) []Event {
	type placed struct {
		row     uint64
		op      int
		outcome bool
	}
	order := make([]placed, 0, 2*len(ops))
	for i := range ops {
		order = append(order, placed{ops[i].CallRow, i, false})
	}
	for i := range ops {
		if ops[i].Outcome.Phase != 0 {
			order = append(order, placed{max(ops[i].OutcomeRow, ops[i].CallRow), i, true})
		}
	}
	slices.SortStableFunc(order, func(a, b placed) int { return cmp.Compare(a.row, b.row) })
	events, ids := make([]Event, len(order)), make([]uint64, len(ops))
	var calls uint64
	for i, p := range order {
		if p.outcome {
			events[i] = ops[p.op].Outcome
		} else {
			events[i], ids[p.op] = ops[p.op].Call, calls
			calls++
		}
		events[i].ID = ids[p.op]
	}
	return events
}
