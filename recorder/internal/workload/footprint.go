package workload

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	grainBytes = 4 << 10
	// sweepBytes bounds one read of a sweep.
	sweepBytes = 1 << 20
)

// footprint is the set of places that were touched, as a sparse bitmap of grains.
type footprint struct {
	engine      *drive.Engine
	grainBlocks int64
	words       map[int64]uint64
	grains      int64
}

func newFootprint(e *drive.Engine) *footprint {
	return &footprint{engine: e, grainBlocks: max(grainBytes/e.BlockBytes(), 1), words: map[int64]uint64{}}
}

func (f *footprint) add(s drive.Span) {
	end := (s.End() + f.grainBlocks - 1) / f.grainBlocks
	for grain := s.Block / f.grainBlocks; grain < end; {
		n := min(end-grain, 64-grain%64)
		old := f.words[grain/64]
		if added := ^uint64(0) >> (64 - n) << (grain % 64) &^ old; added != 0 {
			f.words[grain/64] = old | added
			f.grains += int64(bits.OnesCount64(added))
		}
		grain += n
	}
}

func (f *footprint) bytes() int64 { return f.grains * f.grainBlocks * f.engine.BlockBytes() }

// spans returns reads that cover the footprint and a grain on either side of each part.
func (f *footprint) spans() []drive.Span {
	longest := min(max(sweepBytes/f.engine.BlockBytes(), 1), f.engine.MaxBlocks(formats.Read))
	var spans []drive.Span
	covered := f.engine.Range().Block
	for _, index := range slices.Sorted(maps.Keys(f.words)) {
		for word := f.words[index]; word != 0; word &= word - 1 {
			grain := drive.Span{Block: (index*64 + int64(bits.TrailingZeros64(word))) * f.grainBlocks, Count: f.grainBlocks}
			wanted := grain.Widened(f.grainBlocks).Within(f.engine.Range())
			for covered = max(covered, wanted.Block); covered < wanted.End(); {
				if n := len(spans); n == 0 || spans[n-1].End() != covered || spans[n-1].Count == longest {
					spans = append(spans, drive.Span{Block: covered})
				}
				last := &spans[len(spans)-1]
				last.Count = min(wanted.End()-last.Block, longest)
				covered = last.End()
			}
		}
	}
	return spans
}
