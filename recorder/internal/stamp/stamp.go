// Package stamp makes the data that a run writes, and says what a read found.
//
// Every 512 bytes are 64 little-endian words:
//
//	0      the write's formats.Stamp, numbered from one counter that starts at 1
//	1      the run id
//	2      the address of these 512 bytes on the device
//	3..63  mix(stamp + mix(run id + address)) XOR a constant for the position
//
// mix is invertible, so one word of the body names its write, while a damaged
// word or one from elsewhere names a stamp far beyond any that was issued.
// The first four words together identify data of any run at any address.
//
// The last words of a compressible sector share one constant, so they are equal
// and still name their write. A copy has its address modulo its period. Anonymous
// data has none of this, and is recognised only where it fills a block.
package stamp

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/stampede/stampede/formats"
)

// SectorBytes is the period of the pattern. Offsets and lengths are multiples of it.
const SectorBytes = 512

const (
	wordBytes   = 8
	sectorWords = SectorBytes / wordBytes
	headWords   = 3
	headBytes   = headWords * wordBytes
)

type sector = [SectorBytes]byte

var le = binary.LittleEndian

var positionKeys = func() (keys [sectorWords]uint64) {
	for i := range keys {
		keys[i] = mix(uint64(i) + 1)
	}
	return keys
}()

// repeatKey is the constant of the words that repeat.
var repeatKey = positionKeys[0]

// keysByRepeats has the constants of a sector for each number of words that repeat.
var keysByRepeats = func() (all [formats.MaxRepeats + 1][sectorWords]uint64) {
	for repeats := range all {
		all[repeats] = positionKeys
		for i := sectorWords - repeats; i < sectorWords; i++ {
			all[repeats][i] = repeatKey
		}
	}
	return all
}()

// shapeOf returns the constants of a stamp that is not anonymous, and the bits of an address that its data depends on.
func shapeOf(s formats.Stamp) (keys *[sectorWords]uint64, addressMask uint64) {
	if s.Pattern() == formats.Unique {
		return &keysByRepeats[0], ^uint64(0)
	}
	return &keysByRepeats[s.Parameter()], s.PeriodBytes() - 1
}

// Source issues the stamps of one run. It is safe for concurrent use.
type Source struct {
	runID  uint64
	poison [8 * SectorBytes]byte
	issued atomic.Uint64
}

// NewSource starts a run. Its id must be random, so that no earlier run on the device shares it.
func NewSource(runID uint64) *Source {
	s := &Source{runID: runID}
	for i := 0; i < len(s.poison); i += wordBytes {
		le.PutUint64(s.poison[i:], mix(^runID))
	}
	return s
}

// RunID is the id that the Source was made with.
func (s *Source) RunID() uint64 { return s.runID }

// Next issues a number, which is the stamp of unique data.
func (s *Source) Next() uint64 { return s.issued.Add(1) }

// Raise tells a Source that numbers up to highest may have been issued by its twin in another process.
func (s *Source) Raise(highest uint64) {
	for now := s.issued.Load(); now < highest && !s.issued.CompareAndSwap(now, highest); {
		now = s.issued.Load()
	}
}

// Issued is the highest number so far.
func (s *Source) Issued() uint64 { return s.issued.Load() }

// Fill fills p with a stamp's data for the given offset.
func (s *Source) Fill(p []byte, stamp uint64, offsetBytes int64) {
	switch of := formats.Stamp(stamp); of.Pattern() {
	case formats.Fill:
		renderFill(p, of)
	case formats.Sparse:
		renderSparse(p, of, uint64(offsetBytes))
	default:
		s.render(p, stamp, uint64(offsetBytes))
	}
}

// Poison prepares p for a read, so that bytes which the target leaves alone show.
func (s *Source) Poison(p []byte) {
	for len(p) > 0 {
		p = p[copy(p, s.poison[:]):]
	}
}

func (s *Source) render(p []byte, stamp, address uint64) {
	constants, mask := shapeOf(formats.Stamp(stamp))
	for ; len(p) > 0; p, address = p[SectorBytes:], address+SectorBytes {
		address &= mask
		out := (*sector)(p)
		key := bodyKey(stamp, s.runID, address)
		le.PutUint64(out[0:], stamp)
		le.PutUint64(out[8:], s.runID)
		le.PutUint64(out[16:], address)
		le.PutUint64(out[24:], key^positionKeys[3])
		for i := 4; i <= sectorWords-4; i += 4 {
			words, keys := (*[32]byte)(out[i*wordBytes:]), (*[4]uint64)(constants[i:])
			le.PutUint64(words[0:], key^keys[0])
			le.PutUint64(words[8:], key^keys[1])
			le.PutUint64(words[16:], key^keys[2])
			le.PutUint64(words[24:], key^keys[3])
		}
	}
}

// holds reports whether p is exactly what render would make.
func (s *Source) holds(p []byte, stamp, address uint64) bool {
	var diff uint64
	constants, mask := shapeOf(formats.Stamp(stamp))
	for ; len(p) > 0 && diff == 0; p, address = p[SectorBytes:], address+SectorBytes {
		address &= mask
		in := (*sector)(p)
		key := bodyKey(stamp, s.runID, address)
		diff = (le.Uint64(in[0:]) ^ stamp) | (le.Uint64(in[8:]) ^ s.runID) |
			(le.Uint64(in[16:]) ^ address) | (le.Uint64(in[24:]) ^ key ^ positionKeys[3])
		for i := 4; i <= sectorWords-4; i += 4 {
			words, keys := (*[32]byte)(in[i*wordBytes:]), (*[4]uint64)(constants[i:])
			diff |= (le.Uint64(words[0:]) ^ key ^ keys[0]) | (le.Uint64(words[8:]) ^ key ^ keys[1]) |
				(le.Uint64(words[16:]) ^ key ^ keys[2]) | (le.Uint64(words[24:]) ^ key ^ keys[3])
		}
	}
	return diff == 0
}

func (s *Source) wasIssued(number uint64) bool { return number != 0 && number <= s.issued.Load() }

// head is the start of a sector, from any run.
type head struct{ stamp, runID, address uint64 }

// parseHead reads a head at the start of p, and checks it against the first word of the body.
func parseHead(p []byte) (head, bool) {
	if len(p) < headBytes+wordBytes {
		return head{}, false
	}
	h := head{le.Uint64(p), le.Uint64(p[8:]), le.Uint64(p[16:])}
	// mix(0) is 0, so without a run id the check could hold of a small number and zeros.
	return h, h.runID != 0 && le.Uint64(p[headBytes:]) == bodyKey(h.stamp, h.runID, h.address)^positionKeys[headWords]
}

func bodyKey(stamp, runID, address uint64) uint64 { return mix(stamp + mix(runID+address)) }

// The multipliers of SplitMix64's finalizer, and their inverses modulo 2^64.
const (
	multiplier1, inverse1 = 0xbf58476d1ce4e5b9, 0x96de1b173f119089
	multiplier2, inverse2 = 0x94d049bb133111eb, 0x319642b2d24d8ec3
)

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * multiplier1
	x = (x ^ x>>27) * multiplier2
	return x ^ x>>31
}

func unmix(x uint64) uint64 {
	x = (x ^ x>>31 ^ x>>62) * inverse2
	x = (x ^ x>>27 ^ x>>54) * inverse1
	return x ^ x>>30 ^ x>>60
}
