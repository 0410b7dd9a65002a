package workload

import (
	"math/rand/v2"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// planner writes episodes. The selector says of which shape, and the layout where.
type planner struct {
	engine *drive.Engine
	random *rand.Rand
	layout *layout.Layout
	selector
	actionState
	spaceState
	// laps says that the run may overwrite all of its range. That would leave no base to read, and fill the snapshots.
	laps bool
	// interrupted says that the run has crashes or restarts, and timed that it ends by the clock.
	interrupted, timed bool
	segment            *segment
	mix                opMix
	cost               float64
	// kinds has a bit for each command that has been planned, and flags all their flags.
	kinds uint32
	flags formats.Flags
	// clockAtEntry and costAtEntry are from when the segment began.
	clockAtEntry, costAtEntry float64
	// loneSpent and quickSpent are on the planner's clock.
	loneSpent, quickSpent float64

	// copies holds the repeated data that has been written, oldest first, and copiesMade counts it.
	copies     []formats.Stamp
	copiesMade uint64

	episode *episode
	// discarded is what the episode has left undefined.
	discarded []drive.Span
	// pieces is scratch space for a shape.
	pieces []drive.Span
}

func newPlanner(e *drive.Engine, s Schedule) *planner {
	p := &planner{engine: e, random: rand.New(rand.NewPCG(s.Seed, 0)), interrupted: s.interrupts(), timed: s.Duration > 0}
	p.layout = layout.New(layout.Options{
		Range: e.Range(), BlockBytes: e.BlockBytes(), Base: e.Base(),
		Compact: s.interrupts() || s.actsUnderLoad(), Sparing: s.actsUnderLoad(), Snapshots: s.snapshots(),
	}, p.random)
	p.laps = e.Range().Count*e.BlockBytes() <= layout.MaxTouchedBytes && e.Base().Count == 0 && s.snapshots() == 0
	p.grid = p.layout.Grid()
	p.selector = p.newSelector(s)
	return p
}

func (p *planner) enter(s *segment) {
	if p.segment != nil {
		p.clockAtEntry = p.clock()
	}
	p.segment, p.costAtEntry = s, p.cost
	if now := p.engine.Range(); now != p.layout.All {
		p.gained, p.owed = p.layout.Grow(now), newSpaceEpisodes
		p.laps = p.laps && now.Count*p.engine.BlockBytes() <= layout.MaxTouchedBytes
	}
	if s.underLoad() {
		p.beginWalk()
	}
	p.changeMix()
}

// clock measures the load outside of actions: as a fraction of a timed run, and otherwise by its cost.
func (p *planner) clock() float64 {
	switch s := p.segment; {
	case s.underLoad():
		return p.clockAtEntry
	case p.timed:
		return p.clockAtEntry + s.progress() - s.from
	}
	return p.clockAtEntry + p.cost - p.costAtEntry
}

// write fills ep with what plan adds.
func (p *planner) write(ep *episode, plan func()) {
	if p.cost >= p.mix.untilCost {
		p.changeMix()
	}
	*ep = episode{ops: ep.ops[:0], ends: ep.ends[:0]}
	p.episode = ep
	plan()
	p.then()
	p.redefine()
}

// redefine overwrites what was discarded, since reads of it would prove nothing from then on.
func (p *planner) redefine() {
	for _, s := range p.discarded {
		if s.Count > p.layout.SlotBlocks && p.offers(formats.Zero) {
			p.add(formats.Zero, 0, s)
		} else {
			p.add(formats.Write, 0, s)
		}
	}
	p.discarded = p.discarded[:0]
	p.then()
}

func (p *planner) fresh() (drive.Span, bool) { return p.layout.Fresh(p.segment.progress()) }

func (p *planner) logUniform(limit int64) int64 { return layout.LogUniform(p.random, limit) }

func (p *planner) chance(probability float64) bool { return p.random.Float64() < probability }

// between returns a number from low to high, both included.
func (p *planner) between(low, high int64) int64 { return low + p.random.Int64N(max(high-low, 0)+1) }

// part returns a part of s, at most limit blocks long.
func (p *planner) part(s drive.Span, limit int64) drive.Span {
	count := p.logUniform(min(limit, s.Count))
	part := drive.Span{Block: p.between(s.Block, s.End()-count), Count: count}
	switch {
	case p.chance(0.3):
		part.Count = layout.FloorPower(count)
		part.Block = max(layout.RoundDown(part.Block, part.Count), s.Block)
	case p.chance(0.2):
		// The ends of s may be those of the device.
		part.Block = pick(p.random, s.Block, s.End()-count)
	}
	return part
}

// cut divides s at random into about n neighbours, which stay valid until the next call.
func (p *planner) cut(s drive.Span, n int64) []drive.Span {
	p.pieces = p.pieces[:0]
	for ; n > 1 && s.Count > 1; n-- {
		count := p.between(1, min(2*s.Count/n, s.Count)-1)
		p.pieces = append(p.pieces, drive.Span{Block: s.Block, Count: count})
		s = drive.Between(s.Block+count, s.End())
	}
	p.pieces = append(p.pieces, s)
	return p.pieces
}

func pick[T int | int64 | float64 | formats.Flags | formats.Stamp | drive.Span](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}
