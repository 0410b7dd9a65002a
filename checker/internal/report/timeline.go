package report

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// A long witness keeps its start and, since a violation shows last, more of its end.
const (
	headLanes = 3
	tailLanes = 9
)

// A timeline lays a witness out by the order of its events and not by the
// clock: order is what proves a violation, and a race lasts microseconds
// where the pause before a read may last minutes.
type timeline struct {
	Lanes []lane
	// Steps is the width, in events.
	Steps int
	// Place is set, and left out of the lanes, when they all have the same.
	Place string
	// Clock says how to read the lanes' times.
	Clock string
}

// A lane is one operation.
type lane struct {
	// Client is empty for a crash or a recovery, which no client asks for.
	Client      string
	What, Place string
	Called      string
	Took        string
	// From and To are steps. An Open operation may take effect at any time after From.
	From, To int
	Open     bool
	// Kind is the class that colours it.
	Kind string
	// LeftOut counts the operations that are not shown between this lane and the one before.
	LeftOut int
}

func newTimeline(r result.Result, witness []formats.Operation) timeline {
	leftOut := max(0, len(witness)-headLanes-tailLanes)
	if leftOut > 0 {
		witness = slices.Concat(witness[:headLanes], witness[headLanes+leftOut:])
	}
	var rows []uint64
	var places []string
	for _, op := range witness {
		rows = append(rows, op.CallRow)
		if op.Outcome.Phase != 0 {
			rows = append(rows, op.OutcomeRow)
		}
		if p := place(r.Header, op.Call); p != "" {
			places = append(places, p)
		}
	}
	slices.Sort(rows)

	t := timeline{Steps: len(rows) + 1, Clock: "Times are the history's own."}
	if places = slices.Compact(places); len(places) == 1 {
		t.Place = places[0]
	}
	for _, op := range witness {
		l := lane{What: describe(r.Model, op), Kind: kind(op), To: len(rows)}
		if op.Call.Op != formats.Crash && op.Call.Op != formats.Recover {
			l.Client = fmt.Sprint("client ", op.Call.Client)
		}
		l.Called, l.Took = times(r.Header, op)
		l.From, _ = slices.BinarySearch(rows, op.CallRow)
		if l.Open = op.Outcome.Phase != formats.OK && op.Outcome.Phase != formats.Fail; !l.Open {
			l.To, _ = slices.BinarySearch(rows, op.OutcomeRow)
			l.To = max(l.To, l.From+1)
		}
		if t.Place == "" {
			l.Place = place(r.Header, op.Call)
		}
		t.Lanes = append(t.Lanes, l)
	}
	if leftOut > 0 {
		t.Lanes[headLanes].LeftOut = leftOut
	}
	if len(witness) > 0 && !r.Header.Started.IsZero() {
		t.Clock = "Times are UTC, from " + wallClock(r.Header, witness[0].Call).Format(time.DateOnly) + "."
	}
	return t
}

func kind(op formats.Operation) string {
	switch op.Call.Op {
	case formats.Read, formats.Scan:
		return "read"
	case formats.Flush:
		return "flush"
	case formats.Crash, formats.Recover:
		return "crash"
	default:
		return "write"
	}
}

func wallClock(h formats.Header, e formats.Event) time.Time {
	return h.Started.Add(time.Duration(e.TimeNs)).UTC()
}

func times(h formats.Header, op formats.Operation) (called, took string) {
	ended := op.Outcome.Phase != 0
	if h.Started.IsZero() {
		if ended {
			took = fmt.Sprintf("to %d", op.Outcome.TimeNs)
		}
		return strconv.FormatInt(op.Call.TimeNs, 10), took
	}
	if ended {
		took = "+" + brief(time.Duration(op.Outcome.TimeNs-op.Call.TimeNs))
	}
	return wallClock(h, op.Call).Format("15:04:05.000000"), took
}
