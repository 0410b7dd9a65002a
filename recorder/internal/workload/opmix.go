package workload

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
)

const (
	// mixCost is how long a busy opMix lasts.
	mixCost = 300
	// The allocation map is left alone until mapAfterCost. A server that dies of the
	// question would otherwise hide what its reads and writes have to show.
	mapAfterCost = 10 * mixCost
	// These shares of a run are spells with an almost empty queue: of one episode, and of a few that make quickReads.
	loneShare, quickShare = 0.1, 0.12
)

// opMix is the settings that change through a run. Some bugs need a command to
// be frequent, and others need it to be absent.
type opMix struct {
	// episodes run side by side. With few, a read follows its write closely.
	episodes int
	// zero, discard and fua are chances for each change, flush for each stage with changes, and extents for each read-back.
	zero, discard, fua, flush, extents float64
	// compressible is a chance for each write, and repeated for each change.
	compressible, repeated float64
	// serial says that this is such a spell, and since is the clock when that began.
	serial           bool
	since, untilCost float64
}

func (p *planner) changeMix() {
	s, now := p.segment, p.clock()
	switch {
	case p.mix.serial && p.mix.episodes == 1:
		p.loneSpent += now - p.mix.since
	case p.mix.serial:
		p.quickSpent += now - p.mix.since
	case p.cost == 0 || p.interrupted || s.underLoad() || s.deep:
	case p.heavyEpisode != nil:
		// It would use up the spell.
	case p.loneSpent+p.quickSpent < (loneShare+quickShare)*now:
		// A few episodes keep the target's threads awake, and so get quicker answers than one.
		episodes := 3
		if p.loneSpent/loneShare < p.quickSpent/quickShare {
			episodes = 1
		}
		// Each spell begins with a wait for the queue to drain, so they grow longer as the run does.
		p.mix = opMix{episodes: episodes, serial: true, since: now, untilCost: p.cost + min(max(p.cost/16, mixCost/2), 3*mixCost)}
		return
	}
	p.mix = opMix{
		episodes: max(pick(p.random, 2, s.depth/4, s.depth/2, s.depth/2, s.depth/2, s.depth, s.depth), 1),
		zero:     pick(p.random, 0, 0.05, 0.1, 0.3),
		discard:  pick(p.random, 0, 0, 0.05, 0.15),
		fua:      pick(p.random, 0, 0, 0, 0, 0, 0, 0.02, 0.1),
		flush:    pick(p.random, 0, 0, 0, 0.05, 0.15),
		extents:  pick(p.random, 0, 0, 0.02, 0.15),
	}
	if p.engine.Info().Compressible {
		p.mix.compressible = pick(p.random, 0, 0.2, 0.5, 1)
	}
	if p.engine.Info().Duplicates {
		p.mix.repeated = pick(p.random, 0, 0, 0, 0.15)
	}
	if s.deep || s.underLoad() {
		p.mix.episodes = max(p.mix.episodes, s.depth/2)
	}
	// A target that is mostly idle gets through fewer requests in the same time.
	p.mix.untilCost = p.cost + mixCost*float64(min(p.mix.episodes+1, 6))/6
	if p.cost > 2*mixCost {
		p.addMissingCommands()
	}
	if p.cost < mapAfterCost {
		p.mix.extents = 0
	}
	p.suitPromises()
}

// addMissingCommands keeps a short run from drawing only mixes that lack some command.
func (p *planner) addMissingCommands() {
	const often = 0.15
	unplanned := func(kind formats.Op) bool { return p.kinds&(1<<kind) == 0 }
	if unplanned(formats.Flush) {
		p.mix.flush = often
	}
	if unplanned(formats.Extents) {
		p.mix.extents = often
	}
	if p.flags&formats.FUA == 0 {
		p.mix.fua = often
	}
}

// suitPromises sets the flushes and FUA by what the next action may lose.
func (p *planner) suitPromises() {
	switch s := p.segment; {
	case s.underLoad():
		// A snapshot may be held only to what was durable.
		if s.action.Kind == formats.ActionSnapshot && p.engine.Info().WriteCache {
			p.mix.fua, p.mix.flush = pick(p.random, 0.1, 0.5), pick(p.random, 0.2, 0.5)
		}
	case !p.interrupted:
	case s.action != nil && s.action.Kind != action.Crash && !s.aim.promised():
		// A flush would do a restart's work for it.
		p.mix.fua, p.mix.flush = 0, 0
	case s.aim.fua() && p.engine.Info().FUA && s.elapsed() > 0.5:
		// Any flush would make up for a FUA that was ignored.
		p.mix.fua, p.mix.flush = 0.5, 0
	default:
		p.mix.fua, p.mix.flush = pick(p.random, 0, 0.05, 0.2), pick(p.random, 0.02, 0.1, 0.3)
	}
}
