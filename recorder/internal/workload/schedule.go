// Package workload decides what a run sends, and when its actions begin.
//
// A run is a series of segments. Between two of them the target crashes, is
// restarted, or is left idle, and a command or a snapshot has a segment of its
// own. After each action, all that was at stake is read back before anything
// is written. The run ends with a sweep of all that was touched.
//
// There are two workloads, Basic and Mixed. Package layout says where Mixed's
// requests go, and the shapes files what is sent there.
package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
)

// Schedule is the outline of a run. One of Ops and Duration is set.
type Schedule struct {
	Seed uint64
	Ops  int64
	// Duration is the time spent sending. Pauses, the actions that happen once
	// and their reading back come on top, and so does the rest of the last command.
	Duration time.Duration
	Plan     action.Plan
	// Pauses is the number of idle gaps, each of length Pause.
	Pauses int
	Pause  time.Duration
	// Depth, if set, is the usual number of requests in flight. All the workers are then used only in spells.
	Depth int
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

func (s Schedule) interrupts() bool {
	return slices.ContainsFunc(s.Plan.Once, (*action.Action).Interrupts)
}

func (s Schedule) actsUnderLoad() bool {
	return len(s.Plan.Repeated) > 0 || slices.ContainsFunc(s.Plan.Once, func(a *action.Action) bool { return !a.Interrupts() })
}

func (s Schedule) snapshots() (count int) {
	for _, a := range s.Plan.Once {
		if a.Kind == formats.ActionSnapshot {
			count++
		}
	}
	return count
}

// milestone is a fraction of the run at which an action happens, or a pause, or else the run ends.
type milestone struct {
	at     float64
	action *action.Action
	aim    aim
	pause  bool
}

func (s Schedule) milestones() []milestone {
	all := []milestone{{at: 1}}
	var crashes, restarts int
	for i, a := range s.Plan.Once {
		m := milestone{at: float64(i+1) / float64(len(s.Plan.Once)+1), action: a}
		if a.Kind == action.Crash {
			m.aim = crashAims[crashes%len(crashAims)]
			crashes++
		} else if a.Interrupts() {
			m.aim = restartAims[restarts%len(restartAims)]
			restarts++
		}
		all = append(all, m)
	}
	for i := range s.Pauses {
		all = append(all, milestone{at: (float64(i) + 0.6) / float64(s.Pauses), pause: true})
	}
	slices.SortStableFunc(all, func(a, b milestone) int { return cmp.Compare(a.at, b.at) })
	return all
}
