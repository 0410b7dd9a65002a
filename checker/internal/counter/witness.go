package counter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/stampede/stampede/formats"
)

// maxShown is the most increments of one outcome that a witness lists one by one.
const maxShown = 3

// rereader finds the operations of a witness by reading the log again.
type rereader struct {
	ctx    context.Context
	reopen func() (formats.Reader, error)
}

// eachOperation visits, in no special order, the operations whose calls are
// wanted, have an ID up to lastID, and come before endRow.
func (r rereader) eachOperation(lastID, endRow uint64, want func(call *formats.Event) bool, visit func(formats.Operation)) error {
	log, err := r.reopen()
	if err != nil {
		return err
	}
	defer log.Close()
	open, past := map[uint64]formats.Operation{}, false
	err = eachEvent(r.ctx, log, func(e *formats.Event, row uint64) error {
		if e.Phase == formats.Call {
			if past = e.ID > lastID || row >= endRow; !past && want(e) {
				open[e.ID] = formats.Operation{Call: own(*e), CallRow: row}
			}
		} else if op, ok := open[e.ID]; ok {
			delete(open, e.ID)
			op.Outcome, op.OutcomeRow = own(*e), row
			visit(op)
		}
		if past && len(open) == 0 {
			return errEnough
		}
		return nil
	})
	for _, op := range open {
		visit(op)
	}
	return err
}

// own copies what e shares with its reader.
func own(e formats.Event) formats.Event {
	e.Seen = slices.Clone(e.Seen)
	if e.Detail != nil {
		detail := *e.Detail
		e.Detail = &detail
	}
	return e
}

// fetch returns each of the operations once, in the order of ids.
func (r rereader) fetch(ids []uint64) ([]formats.Operation, error) {
	byID := map[uint64]formats.Operation{}
	err := r.eachOperation(slices.Max(ids), math.MaxUint64,
		func(call *formats.Event) bool { return slices.Contains(ids, call.ID) },
		func(op formats.Operation) { byID[op.Call.ID] = op })
	if err != nil {
		return nil, err
	}
	var ops []formats.Operation
	for i, id := range ids {
		op, ok := byID[id]
		if !ok {
			return nil, errChanged
		}
		if slices.Index(ids, id) == i {
			ops = append(ops, op)
		}
	}
	return ops, nil
}

var errChanged = errors.New("the log changed while it was being checked")

// twin finds the increment that had returned the same total before op did.
func (r rereader) twin(op formats.Operation) (formats.Operation, error) {
	first := op
	err := r.eachOperation(math.MaxUint64, op.OutcomeRow,
		func(call *formats.Event) bool { return amount(call) > 0 && detail(call).Key == detail(&op.Call).Key },
		func(other formats.Operation) {
			if o := &other.Outcome; o.Phase == formats.OK && hasValue(o) && o.Value == op.Outcome.Value && other.OutcomeRow < first.OutcomeRow {
				first = other
			}
		})
	if err == nil && first.Call.ID == op.Call.ID {
		err = errChanged
	}
	return first, err
}

// crowd is the increments of one outcome that a bound rests on.
type crowd struct {
	// shown holds up to maxShown of them.
	shown []formats.Operation
	// span has the first call and the last outcome of them all.
	span       formats.Operation
	size, sum  int64
	lastClient uint32
	// code is the SQLSTATE, if they all have the same one.
	code string
}

func (c *crowd) add(op formats.Operation) {
	// The total is left out because it rests on increments that the witness may not hold.
	op.Outcome.Flags &^= formats.HasValue
	op.Outcome.Value = 0
	if c.size < maxShown {
		c.shown = append(c.shown, op)
	}
	if c.size == 0 || op.CallRow < c.span.CallRow {
		c.span.Call, c.span.CallRow = op.Call, op.CallRow
	}
	if op.Outcome.Phase != 0 && op.OutcomeRow > c.span.OutcomeRow {
		c.span.Outcome, c.span.OutcomeRow = op.Outcome, op.OutcomeRow
	}
	if code := detail(&op.Outcome).Code; c.size == 0 {
		c.code = code
	} else if code != c.code {
		c.code = ""
	}
	c.size++
	c.sum += amount(&op.Call)
	c.lastClient = max(c.lastClient, op.Call.Client)
}

// operations gives the crowd itself or, if it is large, one increment by
// client that adds as much. That one is called with the first and returns with
// the last, so it raises no lower bound and lowers no upper bound: it cannot
// make a legal history illegal.
func (c *crowd) operations(client uint32, kind string) []formats.Operation {
	if c.size <= maxShown {
		return c.shown
	}
	op := c.span
	op.Call.Client, op.Call.Value, op.Call.Flags = client, uint64(c.sum), formats.HasValue
	op.Call.Detail = &formats.Detail{Key: detail(&op.Call).Key, Text: fmt.Sprintf("stands for %d %s increments", c.size, kind)}
	if op.Outcome.Phase != 0 {
		op.Outcome.ID, op.Outcome.Client, op.Outcome.Detail = op.Call.ID, client, nil
		if c.code != "" {
			op.Outcome.Detail = &formats.Detail{Code: c.code}
		}
	}
	return []formats.Operation{op}
}

// crowds sorts increments by their outcome.
type crowds struct{ committed, unknown, failed crowd }

// gather sorts the increments called before endRow that pass keep, apart from the accused.
func (r rereader) gather(accused []formats.Operation, endRow uint64, keep func(formats.Operation) bool) (crowds, error) {
	var c crowds
	want := func(call *formats.Event) bool {
		return amount(call) > 0 && detail(call).Key == detail(&accused[0].Call).Key &&
			!slices.ContainsFunc(accused, func(op formats.Operation) bool { return op.Call.ID == call.ID })
	}
	err := r.eachOperation(math.MaxUint64, endRow, want, func(op formats.Operation) {
		switch {
		case !keep(op):
		case op.Outcome.Phase == formats.OK:
			c.committed.add(op)
		case op.Outcome.Phase == formats.Fail:
			c.failed.add(op)
		default:
			c.unknown.add(op)
		}
	})
	return c, err
}

// around adds the crowds to the accused. A summary gets a client that did not take part.
func (c *crowds) around(accused []formats.Operation) []formats.Operation {
	last := max(c.committed.lastClient, c.unknown.lastClient, c.failed.lastClient)
	for _, op := range accused {
		last = max(last, op.Call.Client)
	}
	return slices.Concat(accused,
		c.committed.operations(last+1, "committed"), c.unknown.operations(last+2, "unknown"), c.failed.operations(last+3, "failed"))
}

// narrow keeps, of each scan, at most two rows for each of the attempts.
func narrow(ops []formats.Operation, attempts []uint64) {
	for i := range ops {
		var rows []formats.Run
		kept := map[uint64]int{}
		for _, row := range ops[i].Outcome.Seen {
			if slices.Contains(attempts, row.Value) && kept[row.Value] < 2 {
				kept[row.Value]++
				rows = append(rows, row)
			}
		}
		ops[i].Outcome.Seen = rows
	}
}
