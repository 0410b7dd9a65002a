// Package layout decides where requests go. It knows nothing of what is sent there.
//
// The size of a target's chunks is unknown, so every order in which places are
// handed out is meant to suit all sizes at once. Short requests go to slots of
// 16 KiB all over the range, and long ones share the wide region.
package layout

import (
	"math/rand/v2"
	"slices"

	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	slotBytes = 16 << 10
	hotBytes  = 8 << 20
	// The wide region is compact in a run that reads it back again and again.
	wideBytes        = 4 * drive.MaxIOBytes
	compactWideBytes = 16 << 20
	// MaxTouchedBytes bounds a run's footprint, which the checker must remember and the sweep must read.
	MaxTouchedBytes = 640 << 20
	minTouchedBytes = 64 << 20
	// headStart is the share of the fresh slots that may be used at once. The rest is spread over the run.
	headStart = 0.4
	// boundariesPerStep is how many odd multiples of each round size are visited.
	boundariesPerStep = 2
)

// Options describe the range, and what a run does with it.
type Options struct {
	Range      drive.Span
	BlockBytes int64
	// Base is the part of the range that a base image fills, if any.
	Base drive.Span
	// Compact says that the run often reads back all that it has touched.
	Compact bool
	// Sparing leaves most of even a small range outside the wide and the hot region.
	Sparing bool
	// Snapshots is how many times more the whole footprint will be read.
	Snapshots int
}

// Layout is the map of one run. It is not safe for concurrent use.
type Layout struct {
	All        drive.Span
	SlotBlocks int64
	// In Hot, slots lie side by side, so that a request that strays a little lands on data that is read.
	Wide, Hot drive.Span
	// Worn is a block that is in use from the start of the run to its end.
	Worn    drive.Span
	Touched *Footprint

	random          *rand.Rand
	blockBytes      int64
	maxTouchedBytes int64
	// gained is the part of the range that was added last.
	fresh, base, gained spread
	// visited holds the first block of each slot handed out, oldest first.
	visited  []int64
	wideNext int64
	// boundaries are the ends of the range, and then blocks at round addresses, the least round first.
	boundaries []int64
}

// New divides a range.
func New(o Options, random *rand.Rand) *Layout {
	l := &Layout{All: o.Range, random: random, blockBytes: o.BlockBytes, Touched: NewFootprint(o.BlockBytes)}
	l.maxTouchedBytes = max(MaxTouchedBytes/int64(1+o.Snapshots), minTouchedBytes)
	l.SlotBlocks = max(l.Blocks(slotBytes), 8)
	l.fresh, l.base = newSpread(l.All, l.SlotBlocks, random), newSpread(o.Base, l.SlotBlocks, random)
	l.gained = newSpread(drive.Span{}, l.SlotBlocks, random)

	l.boundaries = []int64{l.All.Block, l.All.End()}
	for _, step := range l.roundSteps() {
		odd := drive.Between((l.All.Block/step+1)/2, ((l.All.End()-1)/step+1)/2)
		for range min(boundariesPerStep, odd.Count) {
			l.boundaries = append(l.boundaries, (2*(odd.Block+random.Int64N(odd.Count))+1)*step)
		}
	}
	l.placeRegions(o)
	return l
}

// Grow takes in a longer range, and returns the new part.
func (l *Layout) Grow(all drive.Span) drive.Span {
	gained := drive.Between(l.All.End(), all.End())
	l.All, l.gained = all, newSpread(gained, l.SlotBlocks, l.random)
	l.boundaries = append(l.boundaries, gained.Block)
	l.boundaries[1] = all.End()
	return gained
}

func (l *Layout) placeRegions(o Options) {
	home := l.All
	if o.Base.Count >= l.Blocks(hotBytes) {
		home = o.Base
	}
	wide, share := l.Blocks(wideBytes), home.Count/2
	if o.Compact {
		wide = l.Blocks(compactWideBytes)
	}
	if o.Sparing {
		share /= 2
	}
	wide = FloorPower(max(min(wide, share), 1))
	middle := RoundDown(home.Block+home.Count/2, max(wide/2, 1))
	// Around 4 GiB, wide requests cross what 32 bits can hold.
	if at := l.Blocks(4 << 30); home.Block <= at-wide && at+wide <= home.End() {
		middle = at
	}
	l.Wide = l.Fit(drive.Span{Block: middle - wide/2, Count: wide})
	l.wideNext = l.Wide.Block
	hot := max(min(l.Blocks(hotBytes), share/4), 1)
	l.Hot = l.Fit(drive.Span{Block: l.Wide.Block - hot, Count: hot})
	l.Worn = drive.Span{Block: l.InHot().Block, Count: 1}
}

// roundSteps lists, in order, the sizes by which a server may divide the range:
// powers of two, and the round numbers that people choose for files and segments.
func (l *Layout) roundSteps() (steps []int64) {
	for step := l.Blocks(4 << 10); step < l.All.End(); step *= 2 {
		steps = append(steps, step)
	}
	for _, bytes := range [...]int64{100 << 20, 1000 << 20, 1e9} {
		steps = append(steps, l.Blocks(bytes))
	}
	slices.Sort(steps)
	return steps
}

// Blocks converts from bytes, and gives at least 1.
func (l *Layout) Blocks(bytes int64) int64 { return max(bytes/l.blockBytes, 1) }

// Fit moves s into the range, and cuts it if it is longer.
func (l *Layout) Fit(s drive.Span) drive.Span {
	s.Block = max(min(s.Block, l.All.End()-s.Count), l.All.Block)
	return s.Within(l.All)
}

func (l *Layout) slotAt(block int64) drive.Span {
	return l.Fit(drive.Span{Block: block, Count: l.SlotBlocks})
}

func (l *Layout) inRegion(s drive.Span) bool { return s.Overlaps(l.Hot) || s.Overlaps(l.Wide) }

// Fresh returns a slot that it has not returned before, unless too many are used for a run that is this far along.
func (l *Layout) Fresh(progress float64) (slot drive.Span, ok bool) {
	from := &l.fresh
	if l.mayDraw(&l.gained, progress) && (l.random.IntN(2) == 0 || !l.mayDraw(from, progress)) {
		from = &l.gained
	}
	for l.mayDraw(from, progress) {
		block, inside := from.next()
		if slot = l.slotAt(block); inside && !l.inRegion(slot) {
			l.visited = append(l.visited, slot.Block)
			return slot, true
		}
	}
	return slot, false
}

// FreshInBase is Fresh for the base image. It also gives the roundest address
// near the slot, which is a boundary for every size of chunk that is still cold there.
func (l *Layout) FreshInBase(progress float64) (slot drive.Span, boundary int64, ok bool) {
	for l.mayDraw(&l.base, progress) {
		if block, inside := l.base.next(); inside {
			step := min(max(l.base.gap()/2, l.SlotBlocks), FloorPower(l.Blocks(drive.MaxIOBytes)))
			return l.slotAt(block), RoundDown(block+step/2, step), true
		}
	}
	return slot, 0, false
}

func (l *Layout) mayDraw(s *spread, progress float64) bool {
	allowed := headStart + (1-headStart)*progress
	return s.used() < allowed && float64(l.Touched.Bytes()) <= allowed*float64(l.maxTouchedBytes)
}

// Old returns a slot that Fresh has given. Each order of magnitude of age is
// as likely as the next, but for the very youngest, which are still in use.
func (l *Layout) Old() drive.Span {
	const inUse = 16
	n := int64(len(l.visited))
	if n <= inUse {
		return l.Boundary()
	}
	return l.slotAt(l.visited[n-inUse-LogUniform(l.random, n-inUse)])
}

// Used returns any slot that Fresh has given. Other requests are unlikely to be near it.
func (l *Layout) Used() drive.Span {
	if len(l.visited) == 0 {
		return l.Boundary()
	}
	return l.slotAt(l.visited[l.random.IntN(len(l.visited))])
}

// InHot returns a slot whose neighbours are in use as well.
func (l *Layout) InHot() drive.Span {
	return l.slotAt(RoundDown(l.Hot.Block+l.random.Int64N(l.Hot.Count), l.SlotBlocks))
}

// Boundary returns a slot's worth of blocks around a round address. Rounder
// ones are likelier, since they are boundaries for more chunk sizes.
func (l *Layout) Boundary() drive.Span {
	at := l.boundaries[max(l.random.IntN(len(l.boundaries)), l.random.IntN(len(l.boundaries)))]
	if l.random.IntN(8) == 0 {
		at = l.boundaries[l.random.IntN(2)]
	}
	return l.slotAt(at - l.SlotBlocks/2)
}

// Alias returns a place that a device would confuse with s if it kept 31 or 32
// bits of a byte's or a sector's number. It is s if the range has none.
func (l *Layout) Alias(s drive.Span) drive.Span {
	periods := [...]int64{1 << 32, 1 << 31, 1 << 32, 512 << 32, 512 << 31, 4096 << 32}
	for range periods {
		period := l.Blocks(periods[l.random.IntN(len(periods))])
		other := drive.Span{Block: l.All.Block + (s.Block-l.All.Block)%period, Count: s.Count}
		if other == s {
			other.Block += period
		}
		if l.All.Holds(other) {
			return other
		}
	}
	return s
}

// NextWide returns the wide region's next count blocks that start on a multiple of align.
func (l *Layout) NextWide(count, align int64) drive.Span {
	start := RoundDown(l.wideNext+align-1, align)
	if start+count > l.Wide.End() {
		start = RoundDown(l.Wide.Block+align-1, align)
	}
	l.wideNext = start + count + l.SlotBlocks
	return l.Fit(drive.Span{Block: start, Count: count})
}
