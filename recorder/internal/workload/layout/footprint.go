package layout

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/recorder/internal/drive"
)

const grainBytes = 4 << 10

// Footprint is a set of places, as a sparse bitmap of grains.
type Footprint struct {
	blockBytes, grainBlocks int64
	words                   map[int64]uint64
	grains                  int64
}

// NewFootprint returns an empty one.
func NewFootprint(blockBytes int64) *Footprint {
	return &Footprint{blockBytes: blockBytes, grainBlocks: max(grainBytes/blockBytes, 1), words: map[int64]uint64{}}
}

// Add does nothing to a nil Footprint.
func (f *Footprint) Add(s drive.Span) {
	if f == nil {
		return
	}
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

// Meets reports whether any grain near s is in it.
func (f *Footprint) Meets(s drive.Span) bool {
	for word := s.Block / f.grainBlocks / 64; word*64*f.grainBlocks < s.End(); word++ {
		if f.words[word] != 0 {
			return true
		}
	}
	return false
}

// Clear empties it.
func (f *Footprint) Clear() {
	clear(f.words)
	f.grains = 0
}

// Bytes is its size in whole grains.
func (f *Footprint) Bytes() int64 { return f.grains * f.grainBlocks * f.blockBytes }

// Spans covers the footprint and a grain on either side of each part, within all and in pieces of at most longest blocks.
func (f *Footprint) Spans(all drive.Span, longest int64) []drive.Span {
	var spans []drive.Span
	covered := all.Block
	for _, index := range slices.Sorted(maps.Keys(f.words)) {
		for word := f.words[index]; word != 0; word &= word - 1 {
			grain := drive.Span{Block: (index*64 + int64(bits.TrailingZeros64(word))) * f.grainBlocks, Count: f.grainBlocks}
			wanted := grain.Widened(f.grainBlocks).Within(all)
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
