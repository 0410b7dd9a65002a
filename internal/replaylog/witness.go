package replaylog

import (
	"errors"
	"io"
	"time"

	"github.com/stampede/stampede/formats"
)

// ErrWitness refuses a log that would pass on the very device that it accuses.
var ErrWitness = errors.New("this log is a witness, which proves a failure but leaves out its cause, so it would pass on the faulty device too: " +
	"replay the whole log of its run, which --keep stores in the folder runs, or what `stampede reduce` makes of that")

// maxWitnessEvents is far above the length of any witness.
const maxWitnessEvents = 1 << 12

// RefuseWitness returns ErrWitness, or a Reader of the same events. It reads a little ahead in log.
func RefuseWitness(log formats.Reader) (formats.Reader, error) {
	h := log.Header()
	if h.Settings.Witness != "" {
		return nil, ErrWitness
	} else if h.Settings.ReducedFrom != "" || h.RunID == "" || h.Workload == "" {
		return log, nil
	}
	ahead := &readAhead{Reader: log}
	for len(ahead.events) <= maxWitnessEvents && ahead.end == nil {
		var events []formats.Event
		events, ahead.end = log.Next()
		for _, e := range events {
			e.Seen = append([]formats.Run(nil), e.Seen...)
			ahead.events = append(ahead.events, e)
		}
	}
	if errors.Is(ahead.end, io.EOF) && isExcerpt(h, ahead.events) {
		return nil, ErrWitness
	}
	return ahead, nil
}

// isExcerpt knows a witness without the mark, as the first release wrote them.
// It has its run's header, single blocks and no note. A whole run says in a note
// that it was stopped; otherwise it is as long as planned, and skips no stamp but at a crash.
func isExcerpt(h formats.Header, events []formats.Event) bool {
	var calls, stamps, newest uint64
	var lasted time.Duration
	for _, e := range events {
		if e.Phase == formats.Note || e.Count > 1 {
			return false
		} else if lasted = time.Duration(e.TimeNs); e.Phase != formats.Call {
			continue
		}
		if calls++; e.Op == formats.Write && e.Value != 0 {
			stamps, newest = stamps+1, max(newest, e.Value)
		}
	}
	return int64(calls) < h.Settings.Ops/2 || lasted < h.Settings.Duration/2 || newest > stamps+uint64(max(h.Crashes*h.Workers, 0))
}

// readAhead gives the events that were taken from a Reader, and then the rest.
type readAhead struct {
	formats.Reader
	events []formats.Event
	end    error
}

func (r *readAhead) Next() (events []formats.Event, err error) {
	if events, r.events = r.events, nil; len(events) > 0 {
		return events, nil
	} else if r.end != nil {
		return nil, r.end
	}
	return r.Reader.Next()
}
