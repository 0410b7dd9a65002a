// Package operation gives the operations of a block log, read again after the scan, in the times of package contract.
package operation

import (
	"cmp"
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
)

// Op is an operation of the log.
type Op formats.Operation

// ID numbers the operations in the order of their calls.
func (o *Op) ID() uint64 { return o.Call.ID }

// Called is the time of the call.
func (o *Op) Called() int64 { return int64(o.CallRow) + contract.FirstRow }

// OK reports whether the operation succeeded.
func (o *Op) OK() bool { return o.Outcome.Phase == formats.OK }

// Returned is Never for an operation that may still take effect.
func (o *Op) Returned() int64 {
	if !o.OK() {
		return contract.Never
	}
	return int64(o.OutcomeRow) + contract.FirstRow
}

// Covers reports whether a block is in the operation's range.
func (o *Op) Covers(block uint64) bool { return block-o.Call.Block < uint64(o.Call.Count) }

// runsFrom returns the rest of Seen, from the run that holds a block.
func (o *Op) runsFrom(block uint64) []formats.Run {
	runs := o.Outcome.Seen
	for end := o.Call.Block; len(runs) > 0; {
		head, _, rest := formats.SplitRun(runs)
		if end += uint64(head.Count); end > block {
			break
		}
		runs = rest
	}
	return runs
}

// Saw returns what a successful read found in one of its blocks.
func (o *Op) Saw(block uint64) *contract.Seen {
	var s contract.Seen
	if runs := o.runsFrom(block); len(runs) > 0 {
		s.Take(runs)
	}
	return &s
}

// Narrow returns a copy of o that is about one of its blocks only, and shares nothing with the reader.
func (o *Op) Narrow(block uint64) *Op {
	whole := formats.Operation(*o)
	if runs := o.runsFrom(block); len(runs) > 0 {
		_, parts, _ := formats.SplitRun(runs)
		whole.Outcome.Seen = runs[:1+len(parts)]
	}
	n := (*Op)(reread.Keep(&whole))
	if len(n.Outcome.Seen) > 0 {
		n.Outcome.Seen[0].Count = 1
	}
	if o.Call.Count > 0 {
		n.Call.Block, n.Call.Count = block, 1
		if o.Outcome.Phase != 0 {
			n.Outcome.Block, n.Outcome.Count = block, 1
		}
	}
	return n
}

// InCallOrder sorts operations, and drops the absent and the repeated. One that is narrowed to two blocks is two.
func InCallOrder(ops ...*Op) []*Op {
	order := func(a, b *Op) int {
		return cmp.Or(cmp.Compare(a.ID(), b.ID()), cmp.Compare(a.Call.Block, b.Call.Block))
	}
	ops = slices.DeleteFunc(slices.Clone(ops), func(op *Op) bool { return op == nil })
	slices.SortStableFunc(ops, order)
	return slices.CompactFunc(ops, func(a, b *Op) bool { return order(a, b) == 0 })
}

// Plain returns operations as package formats has them.
func Plain(ops []*Op) []formats.Operation {
	out := make([]formats.Operation, len(ops))
	for i, op := range ops {
		out[i] = formats.Operation(*op)
	}
	return out
}

// Each is reread.Operations.
func Each(ctx context.Context, open reread.Open, visit func(*Op) (more bool)) error {
	return reread.Operations(ctx, open, func(op *formats.Operation) bool { return visit((*Op)(op)) })
}

// Fetch returns the operations with the given IDs, which the scan has seen.
func Fetch(ctx context.Context, open reread.Open, ids []uint64) (map[uint64]*Op, error) {
	found, err := reread.Fetch(ctx, open, ids)
	if err != nil {
		return nil, err
	}
	ops := make(map[uint64]*Op, len(found))
	for _, id := range ids {
		if ops[id] = (*Op)(found[id]); ops[id] == nil {
			return nil, reread.ErrChanged
		}
	}
	return ops, nil
}
