package block

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// history is the operations on one block, as a register's.
type history struct {
	linearize.History
	block uint64
	// outages counts those that are in Ops, or that nothing could have noticed.
	outages int
	// An excerpt ends at until, and has dropped what only reads called before from could need.
	from, until int64
}

func (d *decider) newHistory(block uint64) *history {
	h := &history{block: block, until: linearize.Never}
	if d.terms.header.Device.Used {
		h.Start.Holds = linearize.Old
	}
	return h
}

// add takes the operations in the order of their outcomes. It leaves the same
// things to the durability rules as a cell does: a read that an outage overlaps
// is dropped, and such a write may never have happened.
func (h *history) add(op *operation, saw formats.Run, outages []outage) {
	r := linearize.Op{ID: op.id(), Client: op.Call.Client, Call: op.called(), Return: op.returned()}
	if next := endedBy(outages, r.Call); next < len(outages) && outages[next].start < r.Return {
		r.Return = linearize.Never
	}
	switch op.Call.Op {
	case formats.Read:
		if r.Return == linearize.Never || r.Return > h.until || r.Call < h.from {
			return
		}
		if r.Foreign = saw.Content != formats.Stamped; !r.Foreign {
			r.Value = saw.Value
		}
	case formats.Write:
		r.Kind, r.Value = linearize.Write, op.Call.Value
	case formats.Zero:
		r.Kind = linearize.Write
	default:
		r.Kind = linearize.Discard
	}
	if op.Outcome.Phase == formats.Fail || r.Call > h.until {
		return
	}
	if n := endedBy(outages, r.Call); n > h.outages && r.Return != linearize.Never {
		h.outages = n
		end := outages[n-1].end
		h.Ops = append(h.Ops, linearize.Op{Kind: linearize.Outage, ID: uint64(n - 1), Call: end, Return: end})
	}
	h.Ops = append(h.Ops, r)
}

// markFresh marks the reads of a whole history that cannot have seen what an outage or an earlier user left.
func (h *history) markFresh(t *terms, outages []outage) {
	if len(outages) == 0 && !t.header.Device.Used || t.header.Device.Used && !t.recorded() {
		return
	}
	firstWrite, firstDiscard := map[uint64]int64{}, int64(linearize.Never)
	for _, op := range h.Ops {
		switch op.Kind {
		case linearize.Write:
			firstWrite[op.Value] = min(cmp.Or(firstWrite[op.Value], op.Call), op.Call)
		case linearize.Discard:
			firstDiscard = min(firstDiscard, op.Call)
		case linearize.Read, linearize.Outage:
		}
	}
	for i := range h.Ops {
		if op := &h.Ops[i]; op.Kind == linearize.Read && op.Value != 0 {
			var recovered int64
			if n := endedBy(outages, op.Call); n > 0 {
				recovered = outages[n-1].end
			}
			op.Fresh = min(firstWrite[op.Value], firstDiscard) > recovered
		}
	}
}

var errTooLarge = errors.New("the histories do not fit in memory")

// gather reads the whole histories of blocks, which are sorted, up to maxOps operations in all.
func (d *decider) gather(blocks []uint64, maxOps int64) ([]*history, error) {
	all := make([]*history, len(blocks))
	for i, block := range blocks {
		all[i] = d.newHistory(block)
	}
	err := d.reread(func(op *operation) bool {
		i, _ := slices.BinarySearch(blocks, op.Call.Block)
		var saw formats.Run
		for rest, end := op.Outcome.Seen, op.Call.Block; i < len(blocks) && op.covers(blocks[i]) && maxOps >= 0; i++ {
			for ; len(rest) > 0 && end <= blocks[i]; end += uint64(saw.Count) {
				saw, _, rest = formats.SplitRun(rest)
			}
			all[i].add(op, saw, d.outages)
			maxOps--
		}
		return maxOps >= 0
	})
	if err == nil && maxOps < 0 {
		return nil, errTooLarge
	}
	for _, h := range all {
		h.markFresh(d.terms, d.outages)
	}
	return all, err
}

// excerpts reads what led up to each suspect, in bounded memory. Each is legal if its block's history is.
func (d *decider) excerpts(suspects []suspect) ([]*history, error) {
	all, limits := make([]*history, len(suspects)), make([]int, len(suspects))
	var last int64
	for i, s := range suspects {
		all[i], limits[i] = d.newHistory(s.block), 2*d.tuning.excerptOps
		all[i].until, last = s.row, max(last, s.row)
	}
	return all, d.reread(func(op *operation) bool {
		for i, h := range all {
			if !op.covers(h.block) {
				continue
			}
			if h.add(op, op.saw(h.block).Run, d.outages); len(h.Ops) >= limits[i] && op.returned() < h.until {
				h.from = max(h.from, h.Ops[len(h.Ops)-d.tuning.excerptOps].Call)
				h.History = h.From(h.from)
				limits[i] = 2 * max(len(h.Ops), d.tuning.excerptOps)
			}
		}
		return op.called() < last
	})
}

// representatives returns a block for each distinct history within spans, or within the whole log if there are none.
func (d *decider) representatives(spans []span, maxBlocks int64) ([]uint64, error) {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.start, b.start) })
	starts := map[uint64]bool{}
	for i := range spans {
		if starts[spans[i].start] = true; i > 0 {
			spans[i].end = max(spans[i].end, spans[i-1].end)
		}
	}
	note := func(block uint64) {
		n := sort.Search(len(spans), func(i int) bool { return spans[i].start > block })
		if len(spans) == 0 || n > 0 && block < spans[n-1].end {
			starts[block] = true
		}
	}
	err := d.reread(func(op *operation) bool {
		if block := op.Call.Block; op.Call.Count > 0 {
			note(block)
			note(block + uint64(op.Call.Count))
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
