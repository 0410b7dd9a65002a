package stamp

// Data that has no room to name its write: fills, and single bytes among zeros.

import (
	"bytes"
	"slices"

	"github.com/stampede/stampede/formats"
)

func renderFill(p []byte, s formats.Stamp) {
	high := uint32(s.Number())
	if s.Parameter() == 1 {
		high = ^high
	}
	le.PutUint64(p, uint64(high)<<32|s.Number())
	for done := wordBytes; done < len(p); done *= 2 {
		copy(p[done:], p[:done])
	}
}

func renderSparse(p []byte, s formats.Stamp, address uint64) {
	clear(p)
	period := s.PeriodBytes()
	for at := (s.Number() - address) % period; at < uint64(len(p)); at += period {
		p[at] = s.Parameter()
	}
}

// Anonymous returns the anonymous stamp that a block at an address is exactly the data of, or else 0.
func Anonymous(block []byte, address uint64) formats.Stamp {
	first := word(block, 0)
	if first != 0 && bytes.Equal(block[wordBytes:], block[:len(block)-wordBytes]) {
		switch low, high := uint32(first), uint32(first>>32); high {
		case low:
			return formats.Fill.Stamp(0, uint64(low))
		case ^low:
			return formats.Fill.Stamp(1, uint64(low))
		}
		return 0
	}
	marks := len(block) - bytes.Count(block, []byte{0})
	if marks == 0 || marks > len(block)/SectorBytes {
		return 0
	}
	at := slices.IndexFunc(block, func(b byte) bool { return b != 0 })
	period := formats.Sparse.Stamp(block[at], 0).PeriodBytes()
	for next := uint64(at); next < uint64(len(block)); next += period {
		if marks--; block[next] != block[at] {
			return 0
		}
	}
	if marks != 0 || uint64(at) >= period {
		return 0
	}
	return formats.Sparse.Stamp(block[at], (address+uint64(at))%period)
}
