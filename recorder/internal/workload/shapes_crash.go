package workload

// The last episode before a crash or a restart.

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// atStakeBytes bounds the long request that is at stake in a crash.
const atStakeBytes = 4 << 20

// beforeInterruption makes promises, and begins the crash or restart the moment that the last of them is given.
// It keeps to one path, since a flush covers no other.
func (p *planner) beforeInterruption() { p.onPath(p.random.IntN(p.engine.Paths()), p.lastPromises) }

func (p *planner) lastPromises() {
	aim := p.segment.aim
	var flags formats.Flags
	if aim.fua() {
		flags = p.engine.OfferedFlags(formats.Write, formats.FUA)
	}
	write := func(s drive.Span) { p.add(formats.Write, flags, s) }
	inFlight := func(s drive.Span) { p.add(formats.Write, 0, s) }
	switch {
	case aim == afterFirstFlush && p.engine.Info().Flush:
		p.racingFlushes()
		return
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
	if flags == 0 && aim.promised() {
		p.flush()
	}
	p.episode.ops[len(p.episode.ops)-1].Then = p.segment.action
	p.scatter(inFlight)
}

// racingFlushes finds a flush that does too little only now and then. The next
// flush would make up for it, so it has to be the last before the crash. With
// much to write back and many flushes at once, it is also the first to return.
func (p *planner) racingFlushes() {
	p.episode.solo = true
	p.flush()
	p.then()
	count := min(p.layout.Blocks(2*atStakeBytes), p.layout.Wide.Count)
	p.add(formats.Write, 0, p.layout.NextWide(count, 1))
	p.scatter(func(s drive.Span) { p.add(formats.Write, 0, s) })
	p.then()
	p.thenAct(func() {
		for range p.segment.depth {
			p.flush()
		}
	})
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
	count := max(min(p.layout.Blocks(atStakeBytes), p.layout.Wide.Count)>>p.random.IntN(5), 1)
	return p.ragged(p.layout.NextWide(count, layout.FloorPower(count)))
}

// scatter gives half of the queue a few blocks each, in fresh and used slots.
func (p *planner) scatter(do func(drive.Span)) {
	for range max(p.segment.depth/2, 1) {
		slot, ok := p.fresh()
		if !ok || p.chance(0.5) {
			slot = p.layout.Used()
		}
		do(p.part(slot, slot.Count))
	}
}
