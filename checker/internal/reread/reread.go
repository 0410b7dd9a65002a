// Package reread finds operations by reading a log again.
//
// A decider keeps little more than operation IDs on its first pass, so that its
// memory does not grow with the log. Whatever a witness needs beyond that comes
// from here. Rows count every event from 0, notes included.
package reread

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/stampede/stampede/formats"
)

// Open starts another reading of a log.
type Open = func() (formats.Reader, error)

// ErrChanged is for an operation that the first pass saw, and a later one did not.
var ErrChanged = errors.New("the log changed while it was being checked")

// ErrEnough is how a visitor ends Events early.
var ErrEnough = errors.New("enough of the log was read")

// Events visits each event of a log that is already open.
func Events(ctx context.Context, log formats.Reader, visit func(e *formats.Event, row uint64) error) error {
	for row := uint64(0); ctx.Err() == nil; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i := range events {
			if err := visit(&events[i], row); err != nil {
				if errors.Is(err, ErrEnough) {
					return nil
				}
				return err
			}
			row++
		}
	}
	return ctx.Err()
}

// Choice is what becomes of a call.
type Choice uint8

// The choices.
const (
	Skip Choice = iota
	Take
	// Stop skips this call and all later ones.
	Stop
)

// Operations is Select of every call.
func Operations(ctx context.Context, open Open, visit func(*formats.Operation) (more bool)) error {
	return Select(ctx, open, func(*formats.Event, uint64) Choice { return Take }, visit)
}

// Select visits each chosen operation at its outcome, and then those that have
// none, in the order of their calls. Once visit has returned false, only the
// operations already called are still visited. Each is valid until visit returns.
func Select(ctx context.Context, open Open, choose func(call *formats.Event, row uint64) Choice, visit func(*formats.Operation) (more bool)) error {
	log, err := open()
	if err != nil {
		return err
	}
	defer log.Close()
	type call struct {
		event formats.Event
		row   uint64
	}
	waiting, more := map[uint64]call{}, true
	var op formats.Operation
	err = Events(ctx, log, func(e *formats.Event, row uint64) error {
		switch {
		case e.Phase == formats.Call && more:
			choice := choose(e, row)
			if more = choice != Stop; choice == Take {
				waiting[e.ID] = call{own(*e), row}
			}
		case e.Phase != formats.Call && e.Phase != formats.Note:
			if c, found := waiting[e.ID]; found {
				delete(waiting, e.ID)
				op.Call, op.CallRow, op.Outcome, op.OutcomeRow = c.event, c.row, *e, row
				more = visit(&op) && more
			}
		}
		if !more && len(waiting) == 0 {
			return ErrEnough
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(waiting)) {
		op = formats.Operation{Call: waiting[id].event, CallRow: waiting[id].row}
		visit(&op)
	}
	return nil
}

// Fetch returns those of the operations with the given IDs that the log holds.
func Fetch(ctx context.Context, open Open, ids []uint64) (map[uint64]*formats.Operation, error) {
	found, due := make(map[uint64]*formats.Operation, len(ids)), slices.Compact(slices.Sorted(slices.Values(ids)))
	if len(due) == 0 {
		return found, nil
	}
	next := func(call *formats.Event, _ uint64) Choice {
		switch {
		case len(due) == 0:
			return Stop
		case call.ID < due[0]:
			return Skip
		}
		due = due[1:]
		return Take
	}
	return found, Select(ctx, open, next, func(op *formats.Operation) bool {
		found[op.Call.ID] = Keep(op)
		return true
	})
}

// Keep returns a copy of op that shares nothing with its reader.
func Keep(op *formats.Operation) *formats.Operation {
	return &formats.Operation{Call: own(op.Call), Outcome: own(op.Outcome), CallRow: op.CallRow, OutcomeRow: op.OutcomeRow}
}

func own(e formats.Event) formats.Event {
	e.Seen = slices.Clone(e.Seen)
	if e.Detail != nil {
		e.Detail = new(*e.Detail)
	}
	return e
}
