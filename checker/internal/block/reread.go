package block

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// operation is a log's, with the times of this package.
type operation struct{ formats.Operation }

func (o *operation) id() uint64 { return o.Call.ID }

func (o *operation) called() int64 { return int64(o.CallRow) + firstRow }

func (o *operation) ok() bool { return o.Outcome.Phase == formats.OK }

// returned is Never for an operation that may still take effect.
func (o *operation) returned() int64 {
	if !o.ok() {
		return linearize.Never
	}
	return int64(o.OutcomeRow) + firstRow
}

func (o *operation) covers(block uint64) bool { return block-o.Call.Block < uint64(o.Call.Count) }

// writes reports whether o puts value in its blocks.
func (o *operation) writes(value uint64) bool {
	return o.Call.Op == formats.Write && o.Call.Value == value || o.Call.Op == formats.Zero && value == 0
}

// saw returns what a successful read found in one of its blocks.
func (o *operation) saw(block uint64) (s sight) {
	for rest, end := o.Outcome.Seen, o.Call.Block; len(rest) > 0 && end <= block; end += uint64(s.Count) {
		s.Run, s.parts, rest = formats.SplitRun(rest)
	}
	return s
}

// narrow returns a copy of o that is about one of its blocks only, and shares nothing with the reader.
func (o *operation) narrow(block uint64) *operation {
	n := *o
	if len(o.Outcome.Seen) > 0 {
		s := o.saw(block)
		s.Count = 1
		n.Outcome.Seen = append([]formats.Run{s.Run}, s.parts...)
	}
	if o.Call.Count > 0 {
		n.Call.Block, n.Call.Count = block, 1
		if o.Outcome.Phase != 0 {
			n.Outcome.Block, n.Outcome.Count = block, 1
		}
	}
	return &n
}

// reread visits each operation at its outcome, and those with none at the end.
// Once visit has returned false, it only finishes the operations called by then.
func (d *decider) reread(visit func(*operation) (more bool)) error {
	log, err := d.job.Reopen()
	if err != nil {
		return err
	}
	defer log.Close()
	type call struct {
		event formats.Event
		row   uint64
	}
	open, more := map[uint64]call{}, true
	var op operation
	for row := uint64(0); more || len(open) > 0; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err = cmp.Or(err, d.ctx.Err()); err != nil {
			return err
		}
		for i := range events {
			if e := &events[i]; e.Phase == formats.Call && more {
				open[e.ID] = call{*e, row}
			} else if c, found := open[e.ID]; found && e.Phase != formats.Note {
				delete(open, e.ID)
				op.Call, op.CallRow, op.Outcome, op.OutcomeRow = c.event, c.row, *e, row
				more = visit(&op) && more
			}
			row++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(open)) {
		op.Operation = formats.Operation{Call: open[id].event, CallRow: open[id].row}
		visit(&op)
	}
	return nil
}

// fetch returns the operations with the given IDs.
func (d *decider) fetch(ids []uint64) (map[uint64]*operation, error) {
	found, last := make(map[uint64]*operation, len(ids)), slices.Max(ids)
	var wanted idSet
	for _, id := range ids {
		wanted.add(id)
	}
	return found, d.reread(func(op *operation) bool {
		if wanted.has(op.id()) {
			kept := *op
			kept.Outcome.Seen = slices.Clone(op.Outcome.Seen)
			found[op.id()] = &kept
		}
		return op.id() < last
	})
}

// inCallOrder sorts operations, and drops the absent and the repeated.
func inCallOrder(ops ...*operation) []*operation {
	ops = slices.DeleteFunc(slices.Clone(ops), func(op *operation) bool { return op == nil })
	slices.SortStableFunc(ops, func(a, b *operation) int { return cmp.Compare(a.id(), b.id()) })
	return slices.CompactFunc(ops, func(a, b *operation) bool { return a.id() == b.id() })
}

func plain(ops []*operation) []formats.Operation {
	out := make([]formats.Operation, len(ops))
	for i, op := range ops {
		out[i] = op.Operation
	}
	return out
}
