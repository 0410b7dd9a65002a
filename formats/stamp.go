package formats

// FeaturePatterns says that the value of a block Write is a Stamp of any Pattern.
const FeaturePatterns Feature = "patterns"

// Stamp is the value of a recorder's write. With the run's id and an address, it determines the bytes.
//
//	bits 56..63  the Pattern
//	bits 48..55  its parameter
//	bits 0..47   a number
type Stamp uint64

// Pattern is a kind of data. Its numbers are part of the log format.
type Pattern uint8

// The patterns.
const (
	// Unique data names its write and its address in every sector, and does not compress. Its stamp is just its number.
	Unique Pattern = 0
	// Compressible is Unique, but each sector ends in as many equal words as the parameter says.
	Compressible Pattern = 0xd1
	// ShortCopy is like Compressible, but repeats every 4 KiB of the volume, and many writes may have one stamp.
	ShortCopy Pattern = 0xd2
	// LongCopy repeats every 128 KiB.
	LongCopy Pattern = 0xd3
	// Fill is one word over and over. Its low half is the number, and so is its high half, inverted if the parameter is 1.
	Fill Pattern = 0xd4
	// Sparse is zeros, but for one byte in each period. The parameter is that byte, and the number its offset.
	Sparse Pattern = 0xd5
)

const (
	// MaxRepeats is the most words of a sector that can be equal.
	MaxRepeats = 60
	// Copies is how many numbers a copy can have.
	Copies = 1 << 16
	// SparsePeriods counts the powers of two, from 512 bytes up, that can be a Sparse stamp's period.
	SparsePeriods = 12
)

// Stamp returns the stamp of this pattern with a parameter and a number.
func (p Pattern) Stamp(parameter uint8, number uint64) Stamp {
	return Stamp(uint64(p)<<56 | uint64(parameter)<<48 | number)
}

// Parameter is the byte whose meaning the Pattern gives.
func (s Stamp) Parameter() uint8 { return uint8(s >> 48) }

// Number tells apart the stamps of one Pattern. Unique and Compressible ones share one counter.
func (s Stamp) Number() uint64 { return uint64(s) & (1<<48 - 1) }

// Pattern is Unique for zeros too, and for any value that is no well-formed stamp of another.
func (s Stamp) Pattern() Pattern {
	p, valid := Pattern(s>>56), false
	switch p {
	case Compressible:
		valid = s.Parameter() <= MaxRepeats
	case ShortCopy, LongCopy:
		valid = s.Parameter() <= MaxRepeats && s.Number() < Copies
	case Fill:
		valid = s.Parameter() <= 1 && s.Number() < 1<<32 && s != Fill.Stamp(0, 0)
	case Sparse:
		valid = s.Parameter() != 0 && s.Number() < s.PeriodBytes()
	default:
	}
	if !valid {
		return Unique
	}
	return p
}

// PeriodBytes is the distance at which a copy or sparse data repeats, and otherwise 0.
func (s Stamp) PeriodBytes() uint64 {
	switch Pattern(s >> 56) {
	case ShortCopy:
		return 4 << 10
	case LongCopy:
		return 128 << 10
	case Sparse:
		return 512 << (s.Parameter() % SparsePeriods)
	default:
		return 0
	}
}

// Repeated reports whether several writes of a run may have this stamp.
func (s Stamp) Repeated() bool { return s.Pattern() > Compressible }

// Anonymous reports whether the bytes name neither a write nor a run. They may have been on the
// volume before, a tear may make them out of other data, and a part of them cannot be recognised.
func (s Stamp) Anonymous() bool { return s.Pattern() >= Fill }

// Unnamed is what a block of an Anonymous stamp's bytes is if no such write can have put them there.
func (s Stamp) Unnamed(count uint32) Run {
	r := Run{Content: Garbage, Value: uint64(s), Count: count}
	if s.Pattern() == Sparse {
		r.Other = 1
	}
	return r
}

// In returns what a write leaves in a block, and the first block after it that may hold something else.
// Only Sparse data differs from block to block: it is zeros in those that its bytes do not fall in.
func (s Stamp) In(block uint64, blockBytes int64) (held Stamp, end uint64) {
	if s.Pattern() != Sparse || blockBytes <= 0 || s.PeriodBytes() <= uint64(blockBytes) {
		return s, maxBlock
	}
	period, marked := s.PeriodBytes()/uint64(blockBytes), s.Number()/uint64(blockBytes)
	if ahead := (marked + period - block%period) % period; ahead > 0 {
		return 0, block + ahead
	}
	return s, block + 1
}

// Anonymous reports whether a value in this log is an Anonymous stamp.
func (h *Header) Anonymous(value uint64) bool {
	return Stamp(value).Anonymous() && h.Has(FeaturePatterns)
}
