package sql

import (
	"context"
	"math"
	"time"

	"github.com/stampede/stampede/recorder/internal/action"
)

const (
	pollEvery = 5 * time.Millisecond
	// Between two commands the load gets minRest and a stretch of attempts, or maxRest if it cannot make them.
	minRest, maxRest = 100 * time.Millisecond, 2 * time.Second
)

// schedule begins a run's actions, and says when the run is over. Crashes and restarts
// divide it evenly, and commands take turns all through it, each at least once.
type schedule struct {
	*workload
	plan action.Plan
	// once and commands count the actions begun.
	once, commands int
	// started moves on by each outage, which does not count towards the Duration.
	started time.Time
	// restingSince and restingFrom are the time and the attempts at the end of the last action.
	restingSince time.Time
	restingFrom  int64
}

func newSchedule(w *workload, plan action.Plan) *schedule {
	s := &schedule{workload: w, plan: plan, started: time.Now()}
	s.rest()
	s.allow()
	return s
}

// run returns when the run is over, or ctx ends.
func (s *schedule) run(ctx context.Context) {
	for runner := s.load.runner; pause(ctx, pollEvery); {
		if runner.Acting() {
			s.rest()
			continue
		}
		s.allow()
		progress, owed := s.progress(), s.commands < len(s.plan.Repeated)
		switch {
		case s.once < len(s.plan.Once) && progress >= s.fraction(1):
			begun := time.Now()
			runner.Begin(s.plan.Once[s.once])
			s.once++
			s.started = s.started.Add(time.Since(begun))
			s.rest()
		case progress >= 1 && !owed:
			return
		case len(s.plan.Repeated) > 0 && (s.rested() || owed && (s.held() || progress >= 1)):
			runner.Begin(s.plan.Repeated[s.commands%len(s.plan.Repeated)])
			s.commands++
			s.rest()
		}
	}
}

// fraction is the part of the run that is over, so many intervals after the last crash or restart.
func (s *schedule) fraction(intervals float64) float64 {
	return (float64(s.once) + intervals) / float64(len(s.plan.Once)+1)
}

// progress is the part of the run that is over.
func (s *schedule) progress() (part float64) {
	if s.Ops > 0 {
		part = float64(s.attempts.Load()) / float64(s.Ops)
	}
	if s.Duration > 0 {
		part = max(part, float64(time.Since(s.started))/float64(s.Duration))
	}
	return part
}

// allow lets the load go on through the next action, and keeps attempts for the time after it.
func (s *schedule) allow() {
	part := min(s.fraction(1.5), float64(s.commands+1)/float64(len(s.plan.Repeated)+1))
	switch {
	case s.Ops == 0:
		s.allowed.Store(math.MaxInt64)
	case part >= 1:
		s.allowed.Store(s.Ops)
	default:
		s.allowed.Store(int64(math.Ceil(part * float64(s.Ops))))
	}
}

func (s *schedule) rest() { s.restingSince, s.restingFrom = time.Now(), s.attempts.Load() }

func (s *schedule) rested() bool {
	length := time.Since(s.restingSince)
	return length >= maxRest || length >= minRest && s.attempts.Load()-s.restingFrom >= int64(stretchAttempts*s.Workers)
}
