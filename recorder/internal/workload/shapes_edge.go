package workload

// Episodes at the edges of a segment: the first after a pause, and the last before a crash.

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// finaleBytes bounds the long request that is at stake in a crash.
const finaleBytes = 4 << 20

// burst ends a pause: all the workers at once, each in a place of its own, and
// most of them writing. Only the first requests meet the damage of a pause, and
// they must all be read back, so no other episode runs beside it.
func (p *planner) burst() {
	p.episode.solo = true
	rooms := p.cut(p.ground.town, 2*int64(p.engine.Workers()))
	firstRead := p.random.IntN(2)
	for i := range rooms {
		if i%4 != 2 {
			rooms[i].Count = min(rooms[i].Count, p.ground.cellBlocks)
		}
		switch room := rooms[i]; i % 4 {
		case firstRead:
			p.read(room)
		case 2:
			p.store(room)
		default:
			p.store(p.part(room, room.Count))
		}
	}
	p.then()
	for _, room := range rooms {
		p.read(room)
	}
}

// finale makes promises, and crashes the target the moment that the last of them is given.
func (p *planner) finale() {
	aim := p.segment.aim
	var flags formats.Flags
	if aim.fua() {
		flags = p.engine.OfferedFlags(formats.Write, formats.FUA)
	}
	write := func(s drive.Span) { p.add(formats.Write, flags, s) }
	inFlight := func(s drive.Span) { p.add(formats.Write, 0, s) }
	switch {
	case aim.zeros():
		p.zerosAtStake(flags)
		inFlight = p.read
	case aim == afterFlushes:
		// A flush must not just join one that began before the last write returned.
		for range 3 {
			p.scatter(func(s drive.Span) { p.flush(); write(s) })
		}
	default:
		write(p.longAtStake())
		p.scatter(write)
		p.then()
		p.scatter(write)
	}
	if flags == 0 && aim != afterAnything {
		p.flush()
	}
	p.episode.ops[len(p.episode.ops)-1].Then = p.segment.action
	p.scatter(inFlight)
}

// zerosAtStake makes data durable, and replaces it with zeros while nothing
// else is written, since any write could remind a server of its work.
func (p *planner) zerosAtStake(flags formats.Flags) {
	p.episode.solo = true
	p.pieces = append(p.pieces[:0], p.longAtStake())
	p.scatter(func(s drive.Span) { p.pieces = append(p.pieces, s) })
	for _, s := range p.pieces {
		p.add(formats.Write, 0, s)
	}
	p.then()
	p.flush()
	p.then()
	for i, s := range p.pieces {
		if i == 1 {
			// The long one must be over before the crash.
			p.then()
		}
		if p.offers(formats.Zero) && p.engine.OfferedFlags(formats.Zero, flags) == flags {
			p.zero(flags, s)
		} else {
			p.blank(flags, s)
		}
	}
	if flags == 0 {
		p.then()
	}
}

// longAtStake returns a range that a server will have to split.
func (p *planner) longAtStake() drive.Span {
	count := max(min(p.ground.blocks(finaleBytes), p.ground.arena.Count)>>p.random.IntN(5), 1)
	return p.ragged(p.ground.wide(count, floorPower(count)))
}

// scatter gives half of the workers a few blocks each, on fresh and used ground.
func (p *planner) scatter(do func(drive.Span)) {
	for range max(p.engine.Workers()/2, 1) {
		cell, ok := p.fresh()
		if !ok || p.chance(0.5) {
			cell = p.ground.used()
		}
		do(p.part(cell, cell.Count))
	}
}
