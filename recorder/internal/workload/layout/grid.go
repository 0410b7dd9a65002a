package layout

import (
	"math"
	"math/bits"

	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	maxGridZones = 4096
	// One in so many places of the grid has room for a request of up to longBytes.
	longPlaces = 16
	longBytes  = 1 << 20
)

// Grid is the slots that are changed during actions, one in each of many equal
// zones. All actions use the same, so the footprint stays bounded, and what
// one wrote is there for the next to erase.
type Grid struct {
	layout *Layout
	// start is a round address at or before the range. zones and zoneBlocks are powers of two.
	start, zones, zoneBlocks int64
}

// Grid divides the range into zones.
func (l *Layout) Grid() Grid {
	g := Grid{layout: l, zoneBlocks: ceilPower(max(l.All.Count/maxGridZones, l.SlotBlocks))}
	g.start = RoundDown(l.All.Block, max(g.zoneBlocks, min(FloorPower(l.All.Count), FloorPower(l.Blocks(drive.MaxIOBytes)))))
	g.zones = ceilPower((l.All.End() - g.start + g.zoneBlocks - 1) / g.zoneBlocks)
	return g
}

// slot lies across the start of half of the zones, and somewhere inside the others.
func (g Grid) slot(zone int64) (slot drive.Span, ok bool) {
	l := g.layout
	slot = drive.Span{Block: g.start + zone*g.zoneBlocks - l.SlotBlocks/2, Count: l.SlotBlocks}
	if dice := int64(uint64(zone) * 0x9e3779b97f4a7c15 >> 24); dice>>39 == 1 && g.zoneBlocks > l.SlotBlocks {
		slot.Block += l.SlotBlocks/2 + dice%(g.zoneBlocks/l.SlotBlocks-1)*l.SlotBlocks
	}
	slot = slot.Within(l.All)
	return slot, slot.Count > 0 && !l.inRegion(slot)
}

// Nth returns the slots again and again, in bit-reversed order. The first are those that walks visit most.
func (g Grid) Nth(n int64) (slot drive.Span, ok bool) {
	return g.slot(reverse(uint64(n), bits.Len64(uint64(g.zones-1))))
}

// Pace spreads a supply over an action whose length is not known.
type Pace struct{ scale, doublings float64 }

// NewPace uses up half of the supply in as many requests as the action took
// last time. If that is 0, each doubling of the count gets an equal share.
func NewPace(lastRequests int64) Pace {
	if lastRequests == 0 {
		return Pace{scale: 64, doublings: 14}
	}
	return Pace{scale: float64(lastRequests), doublings: 2}
}

// Share is how much may be used after so many requests. It passes 1 in the end.
func (p Pace) Share(requests int64) float64 {
	return math.Log2(1+float64(requests)/p.scale) / p.doublings
}

// Walk is one pass over the grid, which lasts for one action.
//
// A server that has missed a change makes up for it when the chunk is changed
// again, so only the last change of each chunk can show a loss. A walk never
// returns to an aligned range that it has left, whatever its size, and so
// last changes are spread evenly over the action for every chunk size at once.
// It flips a random set of the bits in each zone's number, which keeps that
// property, and crosses a server's own sequential copy more often.
type Walk struct {
	grid       Grid
	pace       Pace
	next, flip int64
	// skipped counts the zones passed that lie in a region or outside the range, which take no time to cross.
	skipped int64
	// every is the number of requests to one slot, and ahead the slots that may be in use at once.
	every, ahead int64
}

// Walk begins a pass that gives one slot to every so many requests, for as long as the pace allows.
func (g Grid) Walk(pace Pace, every, inFlight int64) Walk {
	return Walk{grid: g, pace: pace, flip: g.layout.random.Int64N(g.zones), every: every, ahead: inFlight}
}

// Next returns the next slot, if one is due after so many requests. At times it is a long, aligned range instead.
func (w *Walk) Next(requests int64) (s drive.Span, long, ok bool) {
	g := w.grid
	usable := (g.layout.All.Count - g.layout.Wide.Count - g.layout.Hot.Count) / g.zoneBlocks
	at := func(requests int64) int64 { return int64(w.pace.Share(requests) * float64(usable)) }
	stride := min(ceilPower(at(requests+w.every)-at(requests)), max(g.zones/longPlaces/4, 1))
	for due := at(requests) + w.ahead*stride; ; {
		if w.next = RoundDown(w.next+stride-1, stride); w.next-w.skipped > due || w.next >= g.zones {
			return s, false, false
		}
		if s, ok = w.long(stride); ok {
			return s, true, true
		}
		zone := RoundDown(w.next^w.flip, stride)
		w.next += stride
		if s, ok = g.slot(zone); ok {
			return s, false, true
		}
		w.skipped += stride
	}
}

func (w *Walk) long(stride int64) (s drive.Span, ok bool) {
	g, l := w.grid, w.grid.layout
	count := FloorPower(max(l.Blocks(longBytes)>>l.random.IntN(5), 1))
	zones := max(count/g.zoneBlocks, stride)
	first := RoundDown(w.next^w.flip, zones)
	s = drive.Span{Block: g.start + first*g.zoneBlocks, Count: count}
	if every := g.zones / longPlaces; every < zones || w.next%zones != 0 || first%every != 0 || !l.All.Holds(s) || l.inRegion(s) || l.random.IntN(2) == 0 {
		return s, false
	}
	w.next += zones
	return s, true
}
