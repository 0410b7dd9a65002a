package workload

import (
	"math/rand/v2"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	// Cost stands for the target's time. A request costs 1, and 1 more for
	// each costBytes of data, or each costRangeBytes that it zeroes or discards.
	costBytes      = 32 << 10
	costRangeBytes = 512 << 10
	// blankBytes is the most that a write of zeros erases in place of a command.
	blankBytes = 256 << 10
	// moodCost is how long a busy mood lasts.
	moodCost = 300
	// serialShare of a run has one request in flight.
	serialShare = 0.2
)

// mood is the settings that change through a run. Some bugs need a command to
// be frequent, and others need it to be absent.
type mood struct {
	// episodes run side by side. With few, a read follows its write closely.
	episodes int
	// zero, discard and fua are chances for each change, and flush for each stage with changes.
	zero, discard, fua, flush float64
	// serial says that only rallies and streams are played, and since is the clock when that began.
	serial           bool
	since, untilCost float64
}

// planner writes episodes.
type planner struct {
	engine *drive.Engine
	random *rand.Rand
	ground *ground
	repertoire
	crashes bool
	segment *segment
	mood    mood
	cost    float64
	// serialSpent is on the planner's clock.
	serialSpent float64

	episode *episode
	// discarded is what the episode has left undefined.
	discarded []drive.Span
	// pieces is scratch space for a shape.
	pieces []drive.Span
}

func newPlanner(e *drive.Engine, s Schedule) *planner {
	p := &planner{engine: e, random: rand.New(rand.NewPCG(s.Seed, 0)), crashes: len(s.interruptions()) > 0}
	p.ground = newGround(e, p.random, p.crashes)
	p.repertoire = newRepertoire(append(smallShapes(), p.wideShapes()...), p.ground.blocks(heavyBytes), p.random)
	return p
}

func (p *planner) enter(s *segment) {
	p.segment = s
	p.changeMood()
}

// clock is the progress of a timed run, and otherwise the cost so far.
func (p *planner) clock() float64 {
	if p.segment.duration > 0 {
		return p.segment.progress()
	}
	return p.cost
}

func (p *planner) changeMood() {
	now := p.clock()
	if p.mood.serial {
		p.serialSpent += now - p.mood.since
	} else if !p.crashes && p.serialSpent < serialShare*now {
		p.mood = mood{episodes: 1, serial: true, since: now, untilCost: p.cost + moodCost/2}
		return
	}
	workers := p.engine.Workers()
	p.mood = mood{
		episodes: max(pick(p.random, 2, workers/4, workers/2, workers/2, workers/2, workers, workers), 1),
		zero:     pick(p.random, 0, 0.05, 0.1, 0.3),
		discard:  pick(p.random, 0, 0, 0.05, 0.15),
		fua:      pick(p.random, 0, 0, 0, 0, 0, 0, 0.02, 0.1),
		flush:    pick(p.random, 0, 0, 0, 0.05, 0.15),
	}
	// A target that is mostly idle gets through fewer requests in the same time.
	p.mood.untilCost = p.cost + moodCost*float64(min(p.mood.episodes+1, 6))/6
	if !p.crashes {
		return
	}
	p.mood.fua, p.mood.flush = pick(p.random, 0, 0.05, 0.2), pick(p.random, 0.02, 0.1, 0.3)
	// Any flush would make up for a FUA that was ignored.
	if p.segment.aim.fua() && p.engine.Info().FUA && p.segment.elapsed() > 0.5 {
		p.mood.fua, p.mood.flush = 0.5, 0
	}
}

// write fills ep with what plan adds.
func (p *planner) write(ep *episode, plan func()) {
	if p.cost >= p.mood.untilCost {
		p.changeMood()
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
		if s.Count > p.ground.cellBlocks && p.offers(formats.Zero) {
			p.add(formats.Zero, 0, s)
		} else {
			p.add(formats.Write, 0, s)
		}
	}
	p.discarded = p.discarded[:0]
	p.then()
}

func (p *planner) fresh() (drive.Span, bool) { return p.ground.fresh(p.segment.progress()) }

func (p *planner) offers(kind formats.Op) bool { return p.engine.MaxBlocks(kind) > 0 }

// add puts an operation into the current stage: as much of it as lies in the
// range, and in as many requests as the target's limits demand.
func (p *planner) add(kind formats.Op, flags formats.Flags, s drive.Span) {
	if s = s.Within(p.ground.all); s.Count == 0 || !p.offers(kind) {
		return
	}
	unitBytes := float64(costBytes)
	if kind == formats.Zero || kind == formats.Discard {
		unitBytes = costRangeBytes
	}
	p.cost += float64(s.Count*p.engine.BlockBytes()) / unitBytes
	if kind == formats.Discard {
		p.discarded = append(p.discarded, s)
	}
	for limit := p.engine.MaxBlocks(kind); s.Count > 0; s = drive.Between(s.Block+limit, s.End()) {
		piece := drive.Span{Block: s.Block, Count: min(s.Count, limit)}
		p.push(drive.Op{Kind: kind, Flags: p.engine.OfferedFlags(kind, flags), Span: piece})
	}
}

func (p *planner) push(op drive.Op) {
	p.episode.ops = append(p.episode.ops, op)
	p.cost++
}

func (p *planner) read(s drive.Span) { p.add(formats.Read, 0, s) }

func (p *planner) store(s drive.Span) {
	var flags formats.Flags
	if p.chance(p.mood.fua) {
		flags = formats.FUA
	}
	p.add(formats.Write, flags, s)
}

// zero adds a write-zeroes, which may or may not be allowed to unmap.
func (p *planner) zero(flags formats.Flags, s drive.Span) {
	p.add(formats.Zero, flags|pick(p.random, 0, formats.NoUnmap), s)
}

// blank adds a write whose data is zeros, which a server may detect and treat as a write-zeroes.
func (p *planner) blank(flags formats.Flags, s drive.Span) {
	first := len(p.episode.ops)
	p.add(formats.Write, flags, s)
	for i := first; i < len(p.episode.ops); i++ {
		p.episode.ops[i].Blank = true
	}
}

// change adds a write, or as the mood has it zeros or a discard.
func (p *planner) change(s drive.Span) {
	switch {
	case p.chance(p.mood.zero / 4):
		p.blank(0, s)
	case p.chance(p.mood.zero) && p.offers(formats.Zero):
		p.zero(0, s)
	case p.chance(p.mood.discard) && p.offers(formats.Discard):
		p.add(formats.Discard, 0, s)
	default:
		p.store(s)
	}
}

// erase adds a write-zeroes of either kind or a discard, whichever the target has, or at times a blank write.
func (p *planner) erase(s drive.Span) {
	switch {
	case s.Count <= p.ground.blocks(blankBytes) && p.chance(0.1):
		p.blank(0, s)
	case p.offers(formats.Discard) && (p.chance(0.25) || !p.offers(formats.Zero)):
		p.add(formats.Discard, 0, s)
	default:
		p.zero(0, s)
	}
}

// unmap asks the target to free s, which makes it cold again.
func (p *planner) unmap(s drive.Span) {
	if p.offers(formats.Zero) {
		p.add(formats.Zero, 0, s)
	} else {
		p.add(formats.Discard, 0, s)
	}
}

func (p *planner) flush() {
	if p.engine.Info().Flush {
		p.push(drive.Op{Kind: formats.Flush})
	}
}

// stage returns the operations added since the last stage ended.
func (p *planner) stage() []drive.Op {
	if n := len(p.episode.ends); n > 0 {
		return p.episode.ops[p.episode.ends[n-1]:]
	}
	return p.episode.ops
}

// then ends the stage.
func (p *planner) then() {
	if len(p.stage()) > 0 {
		p.episode.ends = append(p.episode.ends, len(p.episode.ops))
	}
}

// race ends a stage of changes. They go out in random order, now and then with a flush among them.
func (p *planner) race() {
	if p.chance(p.mood.flush) {
		p.flush()
	}
	ops := p.stage()
	p.random.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
	p.then()
}

// verify adds a stage that reads s.
func (p *planner) verify(s drive.Span) {
	p.read(s)
	p.then()
}

func (p *planner) chance(probability float64) bool { return p.random.Float64() < probability }

// between returns a number from low to high, both included.
func (p *planner) between(low, high int64) int64 { return low + p.random.Int64N(max(high-low, 0)+1) }

// part returns a part of s, at most limit blocks long.
func (p *planner) part(s drive.Span, limit int64) drive.Span {
	count := logUniform(p.random, min(limit, s.Count))
	part := drive.Span{Block: p.between(s.Block, s.End()-count), Count: count}
	switch {
	case p.chance(0.3):
		part.Count = floorPower(count)
		part.Block = max(roundDown(part.Block, part.Count), s.Block)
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

func pick[T int | int64 | float64 | formats.Flags](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}
