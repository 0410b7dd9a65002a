package workload

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	// cellBytes is the room of a small episode.
	cellBytes = 16 << 10
	// arenaBytes is the room that all wide episodes share. Crashes get by with
	// less, because each is followed by reading it.
	arenaBytes      = 4 * drive.MaxIOBytes
	crashArenaBytes = 16 << 20
	// townBytes is a stretch in which cells lie side by side, so that a request that strays a little lands on data that is read.
	townBytes = 8 << 20
	// touchedBytes bounds a run's footprint, which the checker must remember and the sweep must read.
	touchedBytes = 640 << 20
	// headStart is the share of fresh ground that may be used at once. The rest is spread over the run.
	headStart = 0.4
	// boundariesPerStep is how many odd multiples of each round size are visited.
	boundariesPerStep = 2
)

// ground says where episodes take place.
//
// The size of the target's chunks is unknown, so cells are handed out in
// bit-reversed order: for every n, the first n cells lie in n different
// n-ths of the range. That keeps them cold for as long as is possible, for
// every chunk size at once.
type ground struct {
	random     *rand.Rand
	blockBytes int64
	all        drive.Span
	touched    *footprint

	cellBlocks int64
	// cells numbers the cells that lie in all, if only in part.
	cells    drive.Span
	drawn    uint64
	scramble uint64
	// visited holds the first block of each cell handed out, oldest first.
	visited []int64

	arena, town drive.Span
	arenaNext   int64
	// anvil is a cell that is in use from the start of the run to its end.
	anvil drive.Span
	// boundaries are blocks at round addresses, the least round first, and the ends of the range.
	boundaries []int64
}

func newGround(e *drive.Engine, random *rand.Rand, crashes bool) *ground {
	g := &ground{random: random, blockBytes: e.BlockBytes(), all: e.Range(), touched: newFootprint(e), scramble: random.Uint64()}
	g.cellBlocks = max(g.blocks(cellBytes), 8)
	g.cells = drive.Between(g.all.Block/g.cellBlocks, (g.all.End()-1)/g.cellBlocks+1)

	g.boundaries = []int64{g.all.Block, g.all.End()}
	for _, step := range g.roundSteps() {
		odd := drive.Between((g.all.Block/step+1)/2, ((g.all.End()-1)/step+1)/2)
		for range min(boundariesPerStep, odd.Count) {
			g.boundaries = append(g.boundaries, (2*(odd.Block+random.Int64N(odd.Count))+1)*step)
		}
	}

	room := g.blocks(arenaBytes)
	if crashes {
		room = g.blocks(crashArenaBytes)
	}
	room = floorPower(max(min(room, g.all.Count/2), 1))
	middle := roundDown(g.all.Block+g.all.Count/2, max(room/2, 1))
	// Around 4 GiB, wide requests cross what 32 bits can hold.
	if at := g.blocks(4 << 30); g.all.Block <= at-room && at+room <= g.all.End() {
		middle = at
	}
	g.arena = g.fit(drive.Span{Block: middle - room/2, Count: room})
	g.arenaNext = g.arena.Block
	room = max(min(g.blocks(townBytes), g.all.Count/8), 1)
	g.town = g.fit(drive.Span{Block: g.arena.Block - room, Count: room})
	g.anvil = g.inTown()
	return g
}

// roundSteps lists, in order, the sizes by which a server may divide the range:
// powers of two, and the round numbers that people choose for files and segments.
func (g *ground) roundSteps() (steps []int64) {
	for step := g.blocks(4 << 10); step < g.all.End(); step *= 2 {
		steps = append(steps, step)
	}
	for _, bytes := range [...]int64{100 << 20, 1000 << 20, 1e9} {
		steps = append(steps, g.blocks(bytes))
	}
	slices.Sort(steps)
	return steps
}

// blocks converts from bytes, and gives at least 1.
func (g *ground) blocks(bytes int64) int64 { return max(bytes/g.blockBytes, 1) }

// fit moves s into the range, and cuts it if it is longer.
func (g *ground) fit(s drive.Span) drive.Span {
	s.Block = max(min(s.Block, g.all.End()-s.Count), g.all.Block)
	return s.Within(g.all)
}

// fresh returns a cell that no episode has had, unless too many are used for a run that is this far along.
func (g *ground) fresh(progress float64) (cell drive.Span, ok bool) {
	allowed := headStart + (1-headStart)*progress
	width := bits.Len64(uint64(g.cells.Count - 1))
	if float64(g.touched.bytes()) > allowed*touchedBytes {
		return cell, false
	}
	for float64(g.drawn) < allowed*float64(uint64(1)<<width) {
		index := int64(bits.Reverse64(g.permute(g.drawn)) >> (64 - width))
		g.drawn++
		cell = g.fit(drive.Span{Block: (g.cells.Block + index) * g.cellBlocks, Count: g.cellBlocks})
		if index < g.cells.Count && !cell.Overlaps(g.town) && !cell.Overlaps(g.arena) {
			g.visited = append(g.visited, cell.Block)
			return cell, true
		}
	}
	return cell, false
}

// permute changes each bit of n according to the seed and the bits below it
// (Laine and Karras's permutation). Reversed, the numbers are as evenly spread
// as before, but lie at random places within their shares.
func (g *ground) permute(n uint64) uint64 {
	n += g.scramble
	for _, even := range [...]uint64{0x9e3779b97f4a7c16, 0xbf58476d1ce4e5ba, 0x94d049bb133111ec} {
		n ^= n * even
	}
	return n
}

// old returns a cell that an earlier episode had. Each order of magnitude of
// age is as likely as the next, but for the very youngest, which are still in use.
func (g *ground) old() drive.Span {
	const inUse = 16
	n := int64(len(g.visited))
	if n <= inUse {
		return g.boundary()
	}
	return g.fit(drive.Span{Block: g.visited[n-inUse-logUniform(g.random, n-inUse)], Count: g.cellBlocks})
}

// used returns any cell that an earlier episode had. Other episodes are unlikely to be near it.
func (g *ground) used() drive.Span {
	if len(g.visited) == 0 {
		return g.boundary()
	}
	return g.fit(drive.Span{Block: g.visited[g.random.IntN(len(g.visited))], Count: g.cellBlocks})
}

// inTown returns a cell whose neighbours are in use as well.
func (g *ground) inTown() drive.Span {
	return g.fit(drive.Span{Block: roundDown(g.town.Block+g.random.Int64N(g.town.Count), g.cellBlocks), Count: g.cellBlocks})
}

// boundary returns a cell's worth of blocks around a round address. Rounder
// ones are likelier, since they are boundaries for more chunk sizes.
func (g *ground) boundary() drive.Span {
	at := g.boundaries[max(g.random.IntN(len(g.boundaries)), g.random.IntN(len(g.boundaries)))]
	if g.random.IntN(8) == 0 {
		at = g.boundaries[g.random.IntN(2)]
	}
	return g.fit(drive.Span{Block: at - g.cellBlocks/2, Count: g.cellBlocks})
}

// alias returns a place that a device would confuse with s if it kept 31 or 32
// bits of a byte's or a sector's number. It is s if the range has none.
func (g *ground) alias(s drive.Span) drive.Span {
	periods := [...]int64{1 << 32, 1 << 31, 1 << 32, 512 << 32, 512 << 31, 4096 << 32}
	for range periods {
		period := g.blocks(periods[g.random.IntN(len(periods))])
		other := drive.Span{Block: g.all.Block + (s.Block-g.all.Block)%period, Count: s.Count}
		if other == s {
			other.Block += period
		}
		if g.all.Holds(other) {
			return other
		}
	}
	return s
}

// wide returns the arena's next count blocks that start on a multiple of align.
func (g *ground) wide(count, align int64) drive.Span {
	start := roundDown(g.arenaNext+align-1, align)
	if start+count > g.arena.End() {
		start = roundDown(g.arena.Block+align-1, align)
	}
	g.arenaNext = start + count + g.cellBlocks
	return g.fit(drive.Span{Block: start, Count: count})
}

func roundDown(n, unit int64) int64 { return n - n%unit }

func floorPower(n int64) int64 { return 1 << (bits.Len64(uint64(n)) - 1) }

// logUniform returns a number from 1 to limit, each power of two as likely as the next.
func logUniform(random *rand.Rand, limit int64) int64 {
	low := int64(1) << random.IntN(bits.Len64(uint64(max(limit, 1))))
	return low + random.Int64N(min(low, max(limit, 1)-low+1))
}
