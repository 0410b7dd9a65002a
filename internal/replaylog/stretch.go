package replaylog

import (
	"time"

	"github.com/stampede/stampede/formats"
)

// MinPause is the shortest gap of a paced log that all places share.
const MinPause = 20 * time.Millisecond

// Stretch is the part of a round between two events of actions, or two pauses.
// It is sent at every place in turn, and each place's requests end before the
// next one's begin. Only the last place's stay in flight for what follows.
type Stretch struct {
	// Pause comes before it, and ends at the log's time FromNs.
	Pause  time.Duration
	FromNs int64
	Events []formats.Event
	// Spread is the time over which its places are spread, if an action runs under load meanwhile.
	Spread time.Duration
	// Once says that it races with a crash or a restart, and so is for the last place alone.
	Once bool
	// Then is the event of an action that follows it, or nil.
	Then *formats.Event
}

// Stretches cuts a round up, and leaves out its notes.
func Stretches(events []formats.Event, paced bool) []Stretch {
	var (
		all            []Stretch
		current        Stretch
		beganNs, endNs int64
	)
	if len(events) > 0 {
		current.FromNs, endNs = events[0].TimeNs, events[0].TimeNs
	}
	for i := range events {
		e := &events[i]
		if e.Phase == formats.Note {
			continue
		}
		if gap := time.Duration(e.TimeNs - endNs); paced && e.Phase == formats.Call && gap >= MinPause && !current.Once && beganNs == 0 {
			all, current = append(all, current), Stretch{Pause: gap, FromNs: e.TimeNs}
		}
		endNs = e.TimeNs
		if e.Op != formats.Crash && e.Op != formats.Recover && e.Op != formats.Action {
			current.Events = append(current.Events, *e)
			continue
		}
		if current.Then = e; beganNs > 0 {
			// Today's action may take longer, and its end often matters most.
			current.Spread = time.Duration(e.TimeNs-beganNs) * 5 / 4
		}
		interrupts := e.Op != formats.Action || KindOf(e) == formats.ActionRestart
		all, current, beganNs = append(all, current), Stretch{Once: e.Phase == formats.Call && interrupts, FromNs: e.TimeNs}, 0
		if e.Phase == formats.Call && !interrupts {
			beganNs = max(e.TimeNs, 1)
		}
	}
	return append(all, current)
}

// Gap is the time that a paced replay at so many places keeps before an event of the stretch, or before Then.
// Several places have only the gaps among their own events.
func (s Stretch) Gap(index, places int) time.Duration {
	if places > 1 && (index == 0 || index == len(s.Events)) || index == len(s.Events) && s.Then == nil {
		return 0
	}
	fromNs, to := s.FromNs, s.Then
	if index > 0 {
		fromNs = s.Events[index-1].TimeNs
	}
	if index < len(s.Events) {
		to = &s.Events[index]
	}
	return time.Duration(to.TimeNs - fromNs)
}
