package order

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// History is the operations on one block, as a register's.
type History struct {
	linearize.History
	Block    uint64
	settings *contract.Settings
	// outages counts those that are in Ops, or that nothing could have noticed.
	outages int
	// An excerpt ends at until, and has dropped what only reads called before from could need.
	from, until int64
}

// NewHistory returns that of a block which nothing has touched.
func NewHistory(s *contract.Settings, block uint64) *History {
	h := &History{Block: block, settings: s, until: linearize.Never}
	if s.Used() {
		h.Start.Holds = linearize.Old
	}
	return h
}

// Add takes the operations in the order of their outcomes. It leaves the same
// things to the durability rules as the scan does: a read that an outage overlaps
// is dropped, and such a write may never have happened.
func (h *History) Add(op *operation.Op, saw formats.Run, outages contract.Outages) {
	if op.Call.Snapshot != 0 || saw.Content == formats.Unstated {
		return
	}
	r := linearize.Op{ID: op.ID(), Client: op.Call.Client, Call: op.Called(), Return: op.Returned()}
	if next := outages.EndedBy(r.Call); next < len(outages) && outages[next].Start < r.Return {
		r.Return = linearize.Never
	}
	switch op.Call.Op {
	case formats.Read, formats.Extents:
		if r.Return == linearize.Never || r.Return > h.until || r.Call < h.from {
			return
		}
		if r.Foreign = saw.Content != formats.Stamped; !r.Foreign {
			r.Value = saw.Value
		}
	case formats.Write:
		r.Kind = linearize.Write
		r.Value, _ = h.settings.ValueIn(op.Call.Value, h.Block)
	case formats.Zero:
		r.Kind = linearize.Write
	default:
		r.Kind = linearize.Discard
	}
	if op.Outcome.Phase == formats.Fail || r.Call > h.until {
		return
	}
	if n := outages.EndedBy(r.Call); n > h.outages && r.Return != linearize.Never {
		h.outages = n
		end := outages[n-1].End
		h.Ops = append(h.Ops, linearize.Op{Kind: linearize.Outage, ID: uint64(n - 1), Call: end, Return: end})
	}
	h.Ops = append(h.Ops, r)
}

// markFresh marks the reads of a whole history that cannot have seen what an outage or an earlier user left.
func (h *History) markFresh(s *contract.Settings, outages contract.Outages) {
	if len(outages) == 0 && !s.Used() || s.Used() && !s.Recorded() {
		return
	}
	firstWrite, firstDiscard := map[uint64]int64{}, int64(linearize.Never)
	for _, op := range h.Ops {
		switch op.Kind {
		case linearize.Write:
			firstWrite[op.Value] = min(cmp.Or(firstWrite[op.Value], op.Call), op.Call)
		case linearize.Discard:
			firstDiscard = min(firstDiscard, op.Call)
		default:
		}
	}
	for i := range h.Ops {
		if op := &h.Ops[i]; op.Kind == linearize.Read && op.Value != 0 && !s.Header.Anonymous(op.Value) && (!s.AllowUnzeroed || !s.Repeated(op.Value)) {
			var recovered int64
			if n := outages.EndedBy(op.Call); n > 0 {
				recovered = outages[n-1].End
			}
			op.Fresh = min(cmp.Or(firstWrite[op.Value], firstDiscard), firstDiscard) > recovered
		}
	}
}

var errTooLarge = errors.New("the histories do not fit in memory")

// gather reads the whole histories of blocks, which are sorted, up to maxOps operations in all.
func (d *Decider) gather(ctx context.Context, blocks []uint64, maxOps int64) ([]*History, error) {
	all := make([]*History, len(blocks))
	for i, block := range blocks {
		all[i] = NewHistory(&d.Settings, block)
		all[i].until = d.Scanned.JudgedUntil
	}
	err := operation.Each(ctx, d.Job.Reopen, func(op *operation.Op) bool {
		i, _ := slices.BinarySearch(blocks, op.Call.Block)
		var saw contract.Seen
		for rest, end := op.Outcome.Seen, op.Call.Block; i < len(blocks) && op.Covers(blocks[i]) && maxOps >= 0; i++ {
			for ; len(rest) > 0 && end <= blocks[i]; end += uint64(saw.Count) {
				rest = saw.Take(rest)
			}
			all[i].Add(op, saw.Run, d.Scanned.Outages)
			maxOps--
		}
		return maxOps >= 0
	})
	if err == nil && maxOps < 0 {
		return nil, errTooLarge
	}
	for _, h := range all {
		h.markFresh(&d.Settings, d.Scanned.Outages)
	}
	return all, err
}

// excerpts reads what led up to each of some reads, in bounded memory. Each is legal if its block's history is.
func (d *Decider) excerpts(ctx context.Context, reads []scan.Accusation) ([]*History, error) {
	all, limits := make([]*History, len(reads)), make([]int, len(reads))
	var last int64
	for i, s := range reads {
		all[i], limits[i] = NewHistory(&d.Settings, s.Block), 2*d.ExcerptOps
		all[i].until, last = s.Row, max(last, s.Row)
	}
	return all, operation.Each(ctx, d.Job.Reopen, func(op *operation.Op) bool {
		for i, h := range all {
			if !op.Covers(h.Block) {
				continue
			}
			if h.Add(op, op.Saw(h.Block).Run, d.Scanned.Outages); len(h.Ops) >= limits[i] && op.Returned() < h.until {
				h.from = max(h.from, h.Ops[len(h.Ops)-d.ExcerptOps].Call)
				h.History = h.From(h.from)
				limits[i] = 2 * max(len(h.Ops), d.ExcerptOps)
			}
		}
		return op.Called() < last
	})
}

// representatives returns a block for each distinct history within spans, or within the whole log if there are none.
func (d *Decider) representatives(ctx context.Context, spans []scan.Span, maxBlocks int64) ([]uint64, error) {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b scan.Span) int { return cmp.Compare(a.Start, b.Start) })
	starts := map[uint64]bool{}
	for i := range spans {
		if starts[spans[i].Start] = true; i > 0 {
			spans[i].End = max(spans[i].End, spans[i-1].End)
		}
	}
	note := func(block uint64) {
		n := sort.Search(len(spans), func(i int) bool { return spans[i].Start > block })
		if len(spans) == 0 || n > 0 && block < spans[n-1].End {
			starts[block] = true
		}
	}
	err := operation.Each(ctx, d.Job.Reopen, func(op *operation.Op) bool {
		if block := op.Call.Block; op.Call.Count > 0 {
			note(block)
			note(block + uint64(op.Call.Count))
			for at := block; op.Call.Op == formats.Write && op.Covers(at); _, at = d.Settings.ValueIn(op.Call.Value, at) {
				note(at)
			}
			for _, run := range op.Outcome.Seen {
				block += uint64(run.Count)
				note(block)
			}
		}
		return int64(len(starts)) <= maxBlocks
	})
	if err == nil && int64(len(starts)) > maxBlocks {
		return nil, errTooLarge
	}
	return slices.Sorted(maps.Keys(starts)), err
}
