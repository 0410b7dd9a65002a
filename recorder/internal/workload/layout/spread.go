package layout

import (
	"math/bits"
	"math/rand/v2"

	"github.com/stampede/stampede/recorder/internal/drive"
)

// spread hands out the slots of a range in bit-reversed order: for every n,
// the first n lie in n different n-ths of it. That keeps them cold for as long
// as is possible, for every chunk size at once.
type spread struct {
	// slots numbers those that lie in the range, if only in part.
	slots           drive.Span
	slotBlocks      int64
	width           int
	drawn, scramble uint64
}

func newSpread(s drive.Span, slotBlocks int64, random *rand.Rand) spread {
	if s.Count == 0 {
		return spread{drawn: 1}
	}
	slots := drive.Between(s.Block/slotBlocks, (s.End()-1)/slotBlocks+1)
	return spread{slots: slots, slotBlocks: slotBlocks, width: bits.Len64(uint64(slots.Count - 1)), scramble: random.Uint64()}
}

// used is the share that has been handed out.
func (s *spread) used() float64 { return float64(s.drawn) / float64(uint64(1)<<s.width) }

// gap is the power of two, in blocks, that the slots so far lie apart.
func (s *spread) gap() int64 { return FloorPower(max(s.slotBlocks<<s.width>>bits.Len64(s.drawn), 1)) }

// next returns a slot's first block. Unless their number is a power of two, some lie past the range.
func (s *spread) next() (block int64, inside bool) {
	index := reverse(s.permute(s.drawn), s.width)
	s.drawn++
	return (s.slots.Block + index) * s.slotBlocks, index < s.slots.Count
}

// permute changes each bit of n according to the seed and the bits below it
// (Laine and Karras's permutation). Reversed, the numbers are as evenly spread
// as before, but lie at random places within their shares.
func (s *spread) permute(n uint64) uint64 {
	n += s.scramble
	for _, even := range [...]uint64{0x9e3779b97f4a7c16, 0xbf58476d1ce4e5ba, 0x94d049bb133111ec} {
		n ^= n * even
	}
	return n
}

// reverse mirrors the low bits of n.
func reverse(n uint64, width int) int64 { return int64(bits.Reverse64(n) >> (64 - width)) }
