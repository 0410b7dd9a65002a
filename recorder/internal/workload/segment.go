package workload

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// aim says which moment a crash or a restart follows.
type aim uint8

const (
	noAim aim = iota
	afterFlush
	// afterFlushes has several under way among writes, and afterFirstFlush follows the first of many to return.
	afterFlushes
	afterFirstFlush
	// These three have nothing but zeros at stake.
	afterZeros
	afterFlushedZeros
	afterFUAZeros
	afterFUA
	afterAnything
)

// The aims take turns. A restart must keep what was never flushed too.
var (
	crashAims = []aim{
		afterFirstFlush, afterFUA, afterFlushes, afterAnything, afterFUA,
		afterFlushedZeros, afterFUAZeros, afterFirstFlush, afterFUA, afterFlush,
	}
	restartAims = []aim{afterAnything, afterZeros, afterAnything, afterFlushes}
)

func (a aim) fua() bool      { return a == afterFUA || a == afterFUAZeros }
func (a aim) zeros() bool    { return a == afterZeros || a == afterFlushedZeros || a == afterFUAZeros }
func (a aim) promised() bool { return a != afterAnything && a != afterZeros }

// snapshotRange numbers the snapshots that may be read, both ends included.
type snapshotRange struct{ first, last int }

func (r snapshotRange) any() bool { return r.first <= r.last }

// segment is a stretch of load. It lies between two fractions of the run's
// length, or else lasts for as long as an action under load does.
type segment struct {
	engine   *drive.Engine
	from, to float64
	// depth is the most requests in flight, and deep says that this is more than usual.
	depth int
	deep  bool
	// action ends the segment, at the moment that aim names, or else runs all through it.
	action *action.Action
	aim    aim
	// lastRequests is how many were sent the last time that the action ran under load.
	lastRequests int64
	snapshots    snapshotRange
	afterPause   bool

	// left counts down the operations. sent counts them: as they go under an action, and otherwise at the end.
	left, sent atomic.Int64
	totalOps   int64
	duration   time.Duration
	started    time.Time
	// One request triggers the action, and begun is set once the engine knows of it.
	triggered, begun atomic.Bool
}

func (s *segment) underLoad() bool  { return s.action != nil && !s.action.Interrupts() }
func (s *segment) interrupts() bool { return s.action != nil && s.action.Interrupts() }

// take uses up one operation, and reports whether the segment had one left. None is used up until an action under load is over.
func (s *segment) take() bool {
	if s.underLoad() {
		if s.sent.Add(1); !s.begun.Load() || s.engine.Acting() {
			return true
		}
	}
	return s.left.Add(-1) >= 0
}

// do is Engine.Do, but of several operations that are to begin the action, only the first to return does.
func (s *segment) do(client int, op drive.Op) (more bool) {
	then := op.Then
	op.Then = nil
	if more = s.engine.Do(client, op); then != s.action || then == nil || s.triggered.Swap(true) {
		return more
	}
	s.engine.Begin(then)
	s.begun.Store(true)
	// The action's goroutine is queued behind this one.
	runtime.Gosched()
	return more && !then.Interrupts()
}

// elapsed is the fraction of the segment that is over.
func (s *segment) elapsed() float64 {
	if s.duration > 0 {
		return min(float64(time.Since(s.started))/float64(s.duration), 1)
	}
	return 1 - float64(max(s.left.Load(), 0))/float64(max(s.totalOps, 1))
}

// progress is the fraction of the run that is over.
func (s *segment) progress() float64 { return s.from + (s.to-s.from)*s.elapsed() }

func (s *segment) playBy(p player) error {
	s.left.Store(s.totalOps)
	if s.started = time.Now(); s.duration > 0 {
		defer time.AfterFunc(s.duration, func() { s.sent.Store(s.totalOps - s.left.Swap(0)) }).Stop()
	} else if !s.underLoad() {
		s.sent.Store(s.totalOps)
	}
	return p.play(s)
}
