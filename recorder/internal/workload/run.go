package workload

import (
	"cmp"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// All of these are fractions of the run.
const (
	// firstCommandAt leaves time to put some data on the volume.
	firstCommandAt = 0.05
	// commandShare goes to the repeated actions and their reading back, with at least commandGap between two.
	commandShare = 0.7
	commandGap   = 1.0 / 2000
	// Once in each deepPeriod, the queue is deep for deepSpell.
	deepPeriod = 0.25
	deepSpell  = 0.02
)

// leadIn is the last part of the way to a milestone's action, which commands and snapshot reads leave free.
const leadIn = 0.2

// scope says what to read back.
type scope uint8

const (
	sinceInterruption scope = iota
	duringAction
	sinceSnapshot
	wholeRun
)

// player is a workload that can follow a Schedule.
type player interface {
	// play sends until the segment is used up, and begins its action if it has one.
	play(*segment) error
	// readBack reads what was touched within a scope, from a snapshot unless that is 0. It starts the scope afresh.
	readBack(s scope, snapshot int) error
}

// runner takes a player through a Schedule.
type runner struct {
	Schedule
	engine *drive.Engine
	player player
	// at is the fraction of the run that is over, and nextDeep where the next spell begins.
	at, nextDeep float64
	afterPause   bool
	// sent operations have taken the fraction played, outside of actions under load.
	sent   int64
	played float64
	// commands counts the executions of repeated actions, which have taken commandsSpent. The next is due at nextCommand.
	commands                   int
	commandsSpent, nextCommand float64
	lastRequests               map[*action.Action]int64
	// retired snapshots have had their last read.
	retired int
}

func (s Schedule) depth(e *drive.Engine) int { return min(cmp.Or(s.Depth, e.Workers()), e.Workers()) }

func (s Schedule) run(e *drive.Engine, p player) error {
	r := &runner{Schedule: s, engine: e, player: p, nextDeep: deepPeriod / 2, nextCommand: firstCommandAt, lastRequests: map[*action.Action]int64{}}
	if err := r.playAll(); err != nil && !errors.Is(err, drive.ErrWindUp) {
		return err
	}
	e.BeginFinalReads()
	return e.ReadBack(func() error {
		if err := p.readBack(wholeRun, 0); err != nil {
			return err
		}
		return r.retireSnapshots()
	})
}

func (r *runner) playAll() error {
	for _, m := range r.milestones() {
		if err := r.reach(m); err != nil {
			return err
		}
	}
	for r.commands < len(r.Plan.Repeated) {
		if err := r.command(1); err != nil {
			return err
		}
	}
	return nil
}

// reach plays up to a milestone, and through it.
func (r *runner) reach(m milestone) error {
	free := m.at
	if m.action != nil {
		free -= leadIn * (m.at - r.at)
	}
	for len(r.Plan.Repeated) > 0 && r.nextCommand < free {
		if err := r.playTo(r.nextCommand, milestone{}); err != nil {
			return err
		} else if err := r.command(free); err != nil {
			return err
		}
	}
	if m.aim != noAim && r.retired < r.engine.Snapshots() {
		// A snapshot need not outlive a crash or a restart.
		if err := r.playTo(free, milestone{}); err != nil {
			return err
		} else if err := r.retireSnapshots(); err != nil {
			return err
		}
	}
	if err := r.playTo(m.at, m); err != nil {
		return err
	}
	switch {
	case m.aim != noAim:
		return r.engine.ReadBack(func() error { return r.player.readBack(sinceInterruption, 0) })
	case m.action != nil:
		_, err := r.act(m.action)
		return err
	case m.pause:
		r.afterPause = true
		return r.engine.Pause(r.Pause)
	}
	return nil
}

// playTo plays up to a fraction of the run, through any deep spells, and ends with m's crash or restart.
func (r *runner) playTo(to float64, m milestone) error {
	usual, deepest := r.depth(r.engine), r.engine.Workers()
	for usual < deepest && max(r.at, r.nextDeep)+deepSpell < to-leadIn*(to-r.at) {
		if err := r.play(r.segment(r.nextDeep, usual)); err != nil {
			return err
		}
		r.nextDeep = r.at + deepPeriod
		// A slow target would spend much of the run on what one spell has begun.
		const fillings = 4
		depth := min(max(int(float64(r.sent)/r.played*deepSpell/fillings), usual), deepest)
		if err := r.play(r.segment(r.at+deepSpell, depth)); err != nil {
			return err
		}
	}
	s := r.segment(to, usual)
	if m.aim == afterFirstFlush && usual < deepest {
		if err := r.play(s); err != nil {
			return err
		}
		// The more flushes race, the rarer a fault they find.
		s = r.segment(to, deepest)
	}
	if m.aim != noAim {
		s.action, s.aim = m.action, m.aim
	}
	return r.play(s)
}

func (r *runner) play(s *segment) error {
	err := s.playBy(r.player)
	r.sent, r.played = r.sent+s.sent.Load(), r.played+s.to-s.from
	return err
}

// segment returns the stretch from here to a fraction of the run, which then counts as played.
func (r *runner) segment(to float64, depth int) *segment {
	s := &segment{
		engine: r.engine, from: r.at, to: max(to, r.at), depth: depth, deep: depth > r.depth(r.engine),
		snapshots: snapshotRange{r.retired + 1, r.engine.Snapshots()},
	}
	s.totalOps = int64(s.to*float64(r.Ops)) - int64(s.from*float64(r.Ops))
	if s.duration = time.Duration((s.to - s.from) * float64(r.Duration)); s.duration > 0 {
		s.totalOps = math.MaxInt64
	}
	if s.totalOps > 0 {
		s.afterPause, r.afterPause = r.afterPause, false
	}
	r.at = s.to
	return s
}

// command runs the next of the repeated actions, and counts its time as part of the run, up to a limit.
func (r *runner) command(limit float64) error {
	spent, err := r.act(r.Plan.Repeated[r.commands%len(r.Plan.Repeated)])
	r.commands++
	r.commandsSpent += spent
	r.at = min(r.at+spent, limit)
	if r.nextCommand = r.at + commandGap; r.commands >= len(r.Plan.Repeated) {
		r.nextCommand = max(r.nextCommand, firstCommandAt+r.commandsSpent/commandShare)
	}
	return err
}

// act keeps up the load for the whole of an action and a little longer, and reads back. It returns the fraction of the run that this took.
func (r *runner) act(a *action.Action) (spent float64, err error) {
	s := r.segment(r.at, r.depth(r.engine))
	s.action, s.lastRequests, s.totalOps = a, r.lastRequests[a], 2*int64(s.depth)
	if err = s.playBy(r.player); err == nil {
		err = r.player.readBack(duringAction, 0)
	}
	if err == nil && a.Kind == formats.ActionSnapshot {
		err = r.player.readBack(sinceSnapshot, r.engine.Snapshots())
	}
	r.lastRequests[a] = s.sent.Load()
	if r.Duration > 0 {
		return float64(time.Since(s.started)) / float64(r.Duration), err
	}
	return float64(s.sent.Load()) / float64(r.Ops), err
}

// retireSnapshots reads each snapshot for the last time, wherever the run has been.
func (r *runner) retireSnapshots() error {
	for ; r.retired < r.engine.Snapshots(); r.retired++ {
		if err := r.player.readBack(wholeRun, r.retired+1); err != nil {
			return err
		}
		r.engine.RetireSnapshot(r.retired + 1)
	}
	return nil
}

// sendAll has depth workers share out n operations.
func sendAll(e *drive.Engine, depth int, n int64, op func(i int64) drive.Op) error {
	var next atomic.Int64
	return e.Some(depth, func(worker int) {
		for i := next.Add(1) - 1; i < n && e.Do(worker, op(i)); {
			i = next.Add(1) - 1
		}
	})
}
