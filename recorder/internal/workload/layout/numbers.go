package layout

import (
	"math/bits"
	"math/rand/v2"
)

// RoundDown returns the greatest multiple of unit that is at most n.
func RoundDown(n, unit int64) int64 { return n - n%unit }

// FloorPower returns the greatest power of two that is at most n, which must be positive.
func FloorPower(n int64) int64 { return 1 << (bits.Len64(uint64(n)) - 1) }

func ceilPower(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }

// LogUniform returns a number from 1 to limit, each power of two as likely as the next.
func LogUniform(random *rand.Rand, limit int64) int64 {
	low := int64(1) << random.IntN(bits.Len64(uint64(max(limit, 1))))
	return low + random.Int64N(min(low, max(limit, 1)-low+1))
}
