package reducer

import (
	"context"
	"slices"

	"github.com/stampede/stampede/formats"
)

// simplify keeps the requests, and makes each plainer for as long as the run still fails.
func (r *reducer) simplify(ctx context.Context) {
	r.tryEach(ctx, func(op *formats.Operation, _ int) { op.Call.Flags &^= formats.FUA })
	r.tryEach(ctx, func(op *formats.Operation, _ int) { op.Call.Path = 0 })
	if r.best().Recipe.Unpaced {
		r.tryEach(ctx, func(op *formats.Operation, i int) {
			op.CallRow, op.OutcomeRow, op.Call.TimeNs, op.Outcome.TimeNs = uint64(2*i), uint64(2*i+1), 0, 0
		})
	}

	for which := 0; which < r.best().requests && r.best().requests <= fewRequests; which++ {
		r.narrow(ctx, which)
	}
}

const everyRequest = -1

// narrow cuts a request down to the least window in which the run still fails.
func (r *reducer) narrow(ctx context.Context, which int) {
	blocks, unit := blocksOf(r.best().finding, r.best().blockBytes()), r.best().blockBytes()
	for _, w := range windows {
		if r.tryEach(ctx, func(op *formats.Operation, i int) {
			if which == everyRequest || which == i {
				w.cut(op, blocks, unit)
			}
		}) {
			return
		}
	}
}

// tryEach changes each request of the best run, and reports whether that made a difference and the run still fails.
func (r *reducer) tryEach(ctx context.Context, change func(op *formats.Operation, index int)) bool {
	before := r.best().Requests()
	after := slices.Clone(before)
	for i := range after {
		change(&after[i], i)
	}
	same := slices.EqualFunc(before, after, func(a, b formats.Operation) bool {
		return spanOf(a) == spanOf(b) && a.Call.Flags == b.Call.Flags && a.Call.Path == b.Call.Path && a.CallRow == b.CallRow
	})
	return !same && r.fails(ctx, r.best().Header, after)
}

// window is an aligned chunk around a block, and perhaps its two neighbours, for bugs at a boundary.
type window struct {
	chunkBytes int64
	neighbours int64
}

var windows = []window{{0, 0}, {4 << 10, 0}, {4 << 10, 1}, {64 << 10, 0}, {64 << 10, 1}, {1 << 20, 0}}

// cut narrows a request to the window around its block that is nearest to one of the finding's.
func (w window) cut(op *formats.Operation, blocks []int64, blockBytes int64) {
	s := spanOf(*op)
	if s.count() == 0 {
		return
	}
	centre, distance := s.start, int64(-1)
	for _, block := range blocks {
		nearest := min(max(block, s.start), s.end-1)
		if d := max(block-nearest, nearest-block); distance < 0 || d < distance {
			centre, distance = nearest, d
		}
	}
	chunk := chunkAt(centre, max(w.chunkBytes/blockBytes, 1))
	margin := w.neighbours * chunk.count()
	s = s.within(span{chunk.start - margin, chunk.end + margin})
	op.Call.Block, op.Call.Count = uint64(s.start), uint32(s.count())
}
