// Package workload decides what a run sends: basic, mixed, or an old log again.
//
// A run is a series of segments. Between two of them the target crashes, or
// is left idle. After a crash all that was touched since the last one is read
// back before anything is written, and the run ends with a sweep of all that
// was touched.
package workload

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// Schedule is the outline of a run. One of Ops and Duration is set.
type Schedule struct {
	Seed uint64
	Ops  int64
	// Duration is the time spent sending. Pauses, outages and reading back come on top.
	Duration time.Duration
	Plan     action.Plan
	// Pauses is the number of idle gaps, each of length Pause.
	Pauses int
	Pause  time.Duration
}

// Pausing returns s with the idle gaps that suit its Duration, taken out of that time.
func (s Schedule) Pausing() Schedule {
	const (
		// longPause outlasts the idle timers of ublksrv and libublk, which are 20 s.
		longPause      = 25 * time.Second
		longRun        = 45 * time.Second
		longPauseEvery = 10 * time.Minute
	)
	switch {
	case s.Duration >= longRun:
		s.Pauses, s.Pause = 1+int(s.Duration/longPauseEvery), longPause
	case s.Duration > 0:
		// A little over a tenth, since timers are set to round numbers too.
		s.Pauses, s.Pause = 1, s.Duration*11/100
	}
	s.Duration -= time.Duration(s.Pauses) * s.Pause
	return s
}

// aim says which moment a crash follows.
type aim uint8

const (
	noCrash aim = iota
	afterFlush
	// afterFlushes has several under way at once.
	afterFlushes
	// afterFlushedZeros and afterFUAZeros have nothing but zeros at stake.
	afterFlushedZeros
	afterFUA
	afterFUAZeros
	afterAnything
)

// aims take turns.
var aims = []aim{
	afterFlush, afterFUA, afterFlushes, afterAnything, afterFUA,
	afterFlushedZeros, afterFUAZeros, afterFlushes, afterFUA, afterFlush,
}

func (a aim) fua() bool   { return a == afterFUA || a == afterFUAZeros }
func (a aim) zeros() bool { return a == afterFlushedZeros || a == afterFUAZeros }

// segment is a stretch of the run between two fractions of its length.
type segment struct {
	from, to float64
	// aim is for the crash that ends the segment.
	aim    aim
	action *action.Action
	// thenPause and afterPause say that an idle gap follows or precedes it.
	thenPause, afterPause bool

	ops      atomic.Int64
	duration time.Duration
	started  time.Time
	totalOps int64
}

// take uses up one operation, and reports whether the segment had one left.
func (s *segment) take() bool { return s.ops.Add(-1) >= 0 }

// elapsed is the fraction of the segment that is over.
func (s *segment) elapsed() float64 {
	if s.duration > 0 {
		return min(float64(time.Since(s.started))/float64(s.duration), 1)
	}
	return 1 - float64(max(s.ops.Load(), 0))/float64(max(s.totalOps, 1))
}

// progress is the fraction of the run that is over.
func (s *segment) progress() float64 { return s.from + (s.to-s.from)*s.elapsed() }

// interruptions are the actions for which the load stops.
func (s Schedule) interruptions() []*action.Action {
	return slices.DeleteFunc(slices.Clone(s.Plan.Once), func(a *action.Action) bool { return !a.Interrupts() })
}

func (s Schedule) segments() []*segment {
	all := []*segment{{to: 1}}
	interruptions := s.interruptions()
	for i, a := range interruptions {
		all = append(all, &segment{to: float64(i+1) / float64(len(interruptions)+1), aim: aims[i%len(aims)], action: a})
	}
	for i := range s.Pauses {
		all = append(all, &segment{to: (float64(i) + 0.6) / float64(s.Pauses), thenPause: true})
	}
	slices.SortStableFunc(all, func(a, b *segment) int { return cmp.Compare(a.to, b.to) })
	for i, next := range all[1:] {
		next.from, next.afterPause = all[i].to, all[i].thenPause
	}
	for _, g := range all {
		g.totalOps = int64(g.to*float64(s.Ops)) - int64(g.from*float64(s.Ops))
		if s.Duration > 0 {
			g.totalOps, g.duration = math.MaxInt64, max(time.Duration((g.to-g.from)*float64(s.Duration)), 1)
		}
		g.ops.Store(g.totalOps)
	}
	return all
}

// player is a workload that can follow a Schedule.
type player interface {
	// play sends until the segment is used up, and then crashes the target if the segment has an aim.
	play(*segment) error
	// readAtStake reads what was touched since it was last called.
	readAtStake() error
	sweep() error
}

func (s Schedule) run(e *drive.Engine, p player) error {
	for _, g := range s.segments() {
		err := g.playBy(p)
		switch {
		case err != nil:
		case g.aim != noCrash:
			err = e.ReadBack(p.readAtStake)
		case g.thenPause:
			err = e.Pause(s.Pause)
		}
		if err != nil {
			return err
		}
	}
	return e.ReadBack(p.sweep)
}

func (s *segment) playBy(p player) error {
	if s.started = time.Now(); s.duration > 0 {
		defer time.AfterFunc(s.duration, func() { s.ops.Store(0) }).Stop()
	}
	return p.play(s)
}

// readAll has the workers share out n reads.
func readAll(e *drive.Engine, n int64, span func(i int64) drive.Span) error {
	var next atomic.Int64
	return e.Each(func(worker int) {
		for i := next.Add(1) - 1; i < n && e.Do(worker, drive.Op{Kind: formats.Read, Span: span(i)}); {
			i = next.Add(1) - 1
		}
	})
}
