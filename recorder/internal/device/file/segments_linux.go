package file

import (
	"os"
	"sync"
	"unsafe"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

const (
	maxSegments = 16
	// maxMovedSectors bounds a piece that is copied, and so the cost of segments.
	maxMovedSectors = 3
)

// segments is a request's data in several pieces. The kernel joins pieces that
// adjoin in memory, so every second one is short, and lies in a spare buffer.
type segments struct {
	pieces [][]byte
	spare  []byte
}

var idleSegments = sync.Pool{New: func() any { return new(segments) }}

// scatter cuts r.Data at sectors, in a way that the request alone decides. gather must follow.
func scatter(r device.Request, sectorBytes int) *segments {
	s, _ := idleSegments.Get().(*segments)
	left := len(r.Data) / sectorBytes
	count := max(min(r.Segments, maxSegments, left), 1)
	if need := maxSegments / 2 * maxMovedSectors * sectorBytes; len(s.spare) < need {
		page := os.Getpagesize()
		s.spare = make([]byte, need+page)
		s.spare = s.spare[page-int(uintptr(unsafe.Pointer(&s.spare[0]))%uintptr(page)):]
	}
	s.pieces = s.pieces[:0]
	data, spare, dice := r.Data, s.spare, uint64(r.OffsetBytes+r.LengthBytes)
	for i := range count {
		dice = dice*6364136223846793005 + 1442695040888963407
		most, moved := left-(count-1-i), i%2 == 1
		sectors := 1 + int(dice>>33)%most
		if moved {
			sectors = 1 + int(dice>>33)%min(most, maxMovedSectors)
		}
		// The last piece that stays in place takes all that the short ones leave.
		if i == count-1 {
			sectors = left
		} else if i == count-2 && !moved {
			sectors = max(sectors, left-maxMovedSectors)
		}
		piece := data[:sectors*sectorBytes]
		data, left = data[len(piece):], left-sectors
		if moved {
			// A read's piece is copied too, so that bytes which the target leaves alone still show.
			n := copy(spare, piece)
			piece, spare = spare[:n], spare[n:]
		}
		s.pieces = append(s.pieces, piece)
	}
	return s
}

// gather puts what a read has found into r.Data.
func (s *segments) gather(r device.Request) {
	data := r.Data
	for i, piece := range s.pieces {
		if i%2 == 1 && r.Op == formats.Read {
			copy(data, piece)
		}
		data = data[len(piece):]
	}
	clear(s.pieces)
	idleSegments.Put(s)
}
