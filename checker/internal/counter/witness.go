package counter

import (
	"context"
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
)

// maxShown is the most increments of one outcome that a witness lists one by one.
const maxShown = 3

// rereader finds the operations of a witness by reading the log again.
type rereader struct {
	ctx    context.Context
	reopen reread.Open
	header formats.Header
}

// each visits the operations whose calls are wanted and come before endRow.
func (r rereader) each(endRow uint64, want func(call *formats.Event) bool, visit func(formats.Operation)) error {
	choose := func(call *formats.Event, row uint64) reread.Choice {
		switch {
		case row >= endRow:
			return reread.Stop
		case want(call):
			return reread.Take
		}
		return reread.Skip
	}
	return reread.Select(r.ctx, r.reopen, choose, func(op *formats.Operation) bool {
		visit(*reread.Keep(op))
		return true
	})
}

// fetch returns each of the operations once, in the order of ids.
func (r rereader) fetch(ids []uint64) ([]formats.Operation, error) {
	byID, err := reread.Fetch(r.ctx, r.reopen, ids)
	if err != nil {
		return nil, err
	}
	var ops []formats.Operation
	for i, id := range ids {
		if byID[id] == nil {
			return nil, reread.ErrChanged
		}
		if slices.Index(ids, id) == i {
			ops = append(ops, *byID[id])
		}
	}
	return ops, nil
}

// firstWithTotal finds the increment that had returned the same total before op did.
func (r rereader) firstWithTotal(op formats.Operation) (formats.Operation, error) {
	first := op
	err := r.each(op.OutcomeRow,
		func(call *formats.Event) bool { return amount(call) > 0 && detail(call).Key == detail(&op.Call).Key },
		func(other formats.Operation) {
			if o := &other.Outcome; o.Phase == formats.OK && hasValue(o) && o.Value == op.Outcome.Value && other.OutcomeRow < first.OutcomeRow {
				first = other
			}
		})
	if err == nil && first.Call.ID == op.Call.ID {
		err = reread.ErrChanged
	}
	return first, err
}

// group is the increments of one outcome that a bound rests on.
type group struct {
	// shown holds up to maxShown of them.
	shown []formats.Operation
	// span has the first call and the last outcome of them all.
	span       formats.Operation
	size, sum  int64
	lastClient uint32
	// code is the SQLSTATE, if they all have the same one.
	code string
}

func (c *group) add(op formats.Operation) {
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

// operations gives the group itself or, if it is large, one increment by
// client that adds as much. That one is called with the first and returns with
// the last, so it raises no lower bound and lowers no upper bound: it cannot
// make a legal history illegal.
func (c *group) operations(client uint32, kind string) []formats.Operation {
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

// byOutcome sorts increments.
type byOutcome struct {
	committed, unknown, failed group
	// faultClient is the number under which the log has its faults, if any.
	faultClient uint32
}

// increments sorts the increments called before endRow that pass keep, apart from the accused.
func (r rereader) increments(accused []formats.Operation, endRow uint64, keep func(formats.Operation) bool) (byOutcome, error) {
	var c byOutcome
	if r.header.Has(formats.FeatureActions) {
		c.faultClient = uint32(r.header.Workers)
	}
	want := func(call *formats.Event) bool {
		return amount(call) > 0 && detail(call).Key == detail(&accused[0].Call).Key &&
			!slices.ContainsFunc(accused, func(op formats.Operation) bool { return op.Call.ID == call.ID })
	}
	err := r.each(endRow, want, func(op formats.Operation) {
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

// around adds the groups to the accused. A summary gets a client that did not take part.
func (c *byOutcome) around(accused []formats.Operation) []formats.Operation {
	last := max(c.committed.lastClient, c.unknown.lastClient, c.failed.lastClient, c.faultClient)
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
