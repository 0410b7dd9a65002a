package file

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

func TestSegmentsHoldTheDataAndNeverAdjoin(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	dice := rand.New(source)
	for range 2000 {
		sector, sectors := 512<<(3*dice.IntN(2)), 1+dice.IntN(40)
		r := device.Request{
			Op: formats.Read, OffsetBytes: dice.Int64N(1<<30) * 4096, LengthBytes: int64(sector * sectors), Segments: 2 + dice.IntN(20),
			Data: make([]byte, sector*sectors),
		}
		_, _ = source.Read(r.Data)
		s := scatter(r, sector)
		if len(s.pieces) != min(r.Segments, sectors, maxSegments) || !bytes.Equal(slices.Concat(s.pieces...), r.Data) {
			t.Fatalf("%d sectors in %d segments became %d pieces, or other data", sectors, r.Segments, len(s.pieces))
		}
		var end uintptr
		for i, piece := range s.pieces {
			start := uintptr(unsafe.Pointer(&piece[0]))
			if len(piece)%sector != 0 || start == end {
				t.Fatalf("piece %d has %d bytes, or adjoins the one before", i, len(piece))
			}
			end = start + uintptr(len(piece))
			_, _ = source.Read(piece)
		}
		want := slices.Concat(s.pieces...)
		if s.gather(r); !bytes.Equal(r.Data, want) {
			t.Fatalf("a read of %d sectors in %d segments lost data", sectors, r.Segments)
		}
	}
}
