package reducer

import (
	"context"
	"slices"

	"github.com/stampede/stampede/formats"
)

// simplify keeps the requests, and makes each plainer for as long as the run still fails.
func (r *reducer) simplify(ctx context.Context) {
	r.dropFaults(ctx)
	r.fixCut(ctx)
	if f := r.best(); f.Recipe.Places > 1 && !r.costly() {
		r.onePlace = true
		r.onePlace = r.fails(ctx, f.with(f.Requests()))
	}
	r.tryEach(ctx, func(op *formats.Operation, _ int) { op.Call.Path = 0 })
	r.tryEach(ctx, func(op *formats.Operation, i int) {
		if r.best().Stamp(op.Call).Pattern() != formats.Unique {
			op.Call.Value = uint64(i + 1)
		}
	})
	for _, plainer := range [][2]formats.Op{{formats.Extents, formats.Read}, {formats.Discard, formats.Write}, {formats.Zero, formats.Write}} {
		r.tryEach(ctx, func(op *formats.Operation, i int) {
			const longestBytes = 4 << 20
			if call := &op.Call; call.Op == plainer[0] && int64(call.Count)*r.best().blockBytes() <= longestBytes {
				call.Op, call.Flags = plainer[1], 0
				if call.Op == formats.Write {
					call.Value = uint64(i + 1)
				}
			}
		})
	}
	if r.best().Recipe.Unpaced {
		r.tryEach(ctx, oneByOne)
	}
	if r.costly() {
		return
	}
	r.tryEach(ctx, func(op *formats.Operation, _ int) { op.Call.Flags &^= formats.FUA })
	for which := 0; which < r.best().requests && r.best().requests <= fewRequests; which++ {
		r.narrow(ctx, which)
	}
}

const everyRequest = -1

// narrow cuts a request down to the least window in which the run still fails.
func (r *reducer) narrow(ctx context.Context, which int) {
	around, unit, choices := r.best().blocks, r.best().blockBytes(), windows
	if r.costly() {
		choices = []window{{64 << 10, 1}}
	}
	for _, w := range choices {
		if r.tryEach(ctx, func(op *formats.Operation, i int) {
			if which == everyRequest || which == i {
				w.cut(op, around, unit)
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
	return !slices.EqualFunc(before, after, sameRequest) && r.fails(ctx, r.best().with(after))
}

// window is an aligned chunk around a block, and perhaps its two neighbours, for bugs at a boundary.
type window struct {
	chunkBytes int64
	neighbours int64
}

var windows = []window{{0, 0}, {4 << 10, 0}, {4 << 10, 1}, {64 << 10, 0}, {64 << 10, 1}, {1 << 20, 0}, {2 << 20, 1}}

// cut narrows a request to the window around its block that is nearest to one of the finding's.
func (w window) cut(op *formats.Operation, around []int64, blockBytes int64) {
	start, end := blocks(*op)
	if start == end {
		return
	}
	centre, distance := start, int64(-1)
	for _, block := range around {
		nearest := min(max(block, start), end-1)
		if d := max(block-nearest, nearest-block); distance < 0 || d < distance {
			centre, distance = nearest, d
		}
	}
	chunk := max(w.chunkBytes/blockBytes, 1)
	start, end = max(start, (centre/chunk-w.neighbours)*chunk), min(end, (centre/chunk+1+w.neighbours)*chunk)
	op.Call.Block, op.Call.Count = uint64(start), uint32(end-start)
}
