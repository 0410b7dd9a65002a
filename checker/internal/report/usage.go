package report

import (
	"cmp"
	"slices"

	"github.com/stampede/stampede/formats"
)

const (
	deviceRegions = 512
	// maxExtents bounds the memory that remembers which blocks were touched, at 32 MiB.
	maxExtents = 1 << 20
)

// usage is where a log's requests went on the volume. The highest block may
// not be known beforehand, so regions merge in pairs when one falls past the end.
type usage struct {
	regions     [deviceRegions]region
	regionShift int
	lastBlock   uint64
	// largest has the most blocks that one request of each kind covered.
	largest map[formats.Op]uint32

	// touched is sorted and disjoint up to merged.
	touched []extent
	merged  int
	// Gaps of up to closedGap blocks count as touched. It is 0 until there are too many extents.
	closedGap uint64
}

type region struct{ reads, changes uint64 }

func (r region) merged(next region) region {
	return region{r.reads + next.reads, r.changes + next.changes}
}

// An extent includes its last block.
type extent struct{ first, last uint64 }

// reach widens the regions until they cover block.
func (u *usage) reach(block uint64) {
	u.lastBlock = max(u.lastBlock, block)
	for u.lastBlock>>u.regionShift >= deviceRegions {
		halve(u.regions[:], region.merged)
		u.regionShift++
	}
}

func (u *usage) add(call *formats.Event) {
	// Neither tests the volume's data.
	if call.Op == formats.Extents || call.Snapshot > 0 {
		return
	}
	if u.largest == nil {
		u.largest = map[formats.Op]uint32{}
	}
	u.largest[call.Op] = max(u.largest[call.Op], call.Count)
	e := extent{call.Block, call.Block + uint64(call.Count) - 1}
	u.reach(e.last)
	for i := e.first >> u.regionShift; i <= e.last>>u.regionShift; i++ {
		if call.Op == formats.Read {
			u.regions[i].reads++
		} else {
			u.regions[i].changes++
		}
	}
	const leastBatch = 4096
	if u.touched = append(u.touched, e); len(u.touched) >= max(leastBatch, 2*u.merged) {
		for u.merge(); u.merged > maxExtents; u.merge() {
			u.closedGap = 2*u.closedGap + 1
		}
	}
}

func (u *usage) merge() {
	slices.SortFunc(u.touched, func(a, b extent) int { return cmp.Compare(a.first, b.first) })
	joined := u.touched[:0]
	for _, e := range u.touched {
		if n := len(joined) - 1; n >= 0 && (e.first <= joined[n].last || e.first-joined[n].last-1 <= u.closedGap) {
			joined[n].last = max(joined[n].last, e.last)
		} else {
			joined = append(joined, e)
		}
	}
	u.touched, u.merged = joined, len(joined)
}

// touchedBlocks counts, for each region in use, the distinct blocks that some request covered.
func (u *usage) touchedBlocks() []uint64 {
	u.merge()
	blocks := make([]uint64, u.lastBlock>>u.regionShift+1)
	for _, e := range u.touched {
		for i := e.first >> u.regionShift; i <= e.last>>u.regionShift; i++ {
			r := u.bounds(i)
			blocks[i] += min(e.last, r.last) - max(e.first, r.first) + 1
		}
	}
	return blocks
}

func (u *usage) bounds(region uint64) extent {
	first := region << u.regionShift
	return extent{first, min(u.lastBlock, first+(1<<u.regionShift-1))}
}
