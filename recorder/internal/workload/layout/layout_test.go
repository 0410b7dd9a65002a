package layout

import (
	"math/rand/v2"
	"testing"

	"github.com/stampede/stampede/recorder/internal/drive"
)

func layoutOf(sizeBytes int64, seed uint64, sparing bool) *Layout {
	o := Options{Range: drive.Span{Count: sizeBytes / 512}, BlockBytes: 512, Compact: sparing, Sparing: sparing}
	return New(o, rand.New(rand.NewPCG(seed, 0)))
}

func TestFreshSlotsAreColdForEveryChunkSize(t *testing.T) {
	const sizeBytes = 1 << 30
	for chunkBytes := int64(slotBytes); chunkBytes <= 64<<20; chunkBytes *= 4 {
		l, warm := layoutOf(sizeBytes, uint64(chunkBytes), false), map[int64]bool{}
		for range (sizeBytes - wideBytes - max(hotBytes, chunkBytes)) / chunkBytes {
			slot, ok := l.Fresh(1)
			chunk := slot.Block * 512 / chunkBytes
			if !ok || warm[chunk] {
				t.Fatalf("with chunks of %d bytes, slot %d is not cold", chunkBytes, len(warm))
			}
			warm[chunk] = true
		}
	}
}

// Whether or not the action's length is known, each part of it must have changes that nothing repairs.
func TestAWalkLeavesChunksAloneAllThroughAnAction(t *testing.T) {
	const requests, parts = 8000, 4
	for _, sizeBytes := range []int64{64 << 20, 1e8 - 256, 8 << 40} {
		for _, lastRequests := range []int64{0, requests} {
			for _, chunkBytes := range []int64{4 << 10, 64 << 10, 256 << 10} {
				l := layoutOf(sizeBytes, uint64(chunkBytes), true)
				walk := l.Grid().Walk(NewPace(lastRequests), 2, 16)
				written, lastChange := map[int64]bool{}, map[int64]int64{}
				for n := int64(0); n < requests; n += 2 {
					s, long, ok := walk.Next(n)
					if ok && (!l.All.Holds(s) || l.inRegion(s)) {
						t.Fatalf("%v is out of bounds", s)
					}
					for block := s.Block; ok && block < s.End(); block++ {
						if lastChange[block*512/chunkBytes] = n; written[block] && !long {
							t.Fatalf("block %d came twice", block)
						}
						written[block] = !long
					}
				}
				var lasts [parts]int
				for _, n := range lastChange {
					lasts[n*parts/requests]++
				}
				if min(lasts[0], lasts[1], lasts[2], lasts[3]) < 4 {
					t.Errorf("%d bytes, chunks of %d, last time %d requests: the last changes in each part are %v", sizeBytes, chunkBytes, lastRequests, lasts)
				}
			}
		}
	}
}
