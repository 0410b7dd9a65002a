package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/diagnose"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// A long witness keeps its start, some of its actions and, since a violation shows last, more of its end.
const (
	headLanes   = 3
	actionLanes = 4
	tailLanes   = 9
)

// A timeline lays a witness out by the order of its events and not by the
// clock: order is what proves a violation, and a race lasts microseconds
// where the pause before a read may last minutes.
type timeline struct {
	Lanes []lane
	// Steps is the width, in events.
	Steps int
	// Captions are sentences that say where the lanes are, and how to read them.
	Captions []string
}

// A lane is one operation.
type lane struct {
	// Who is the client and its path. What happens to the target has no client.
	Who         string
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
	// Reason is why it is a suspect.
	Reason string
}

// Share is a number of steps as a part of the width.
func (t timeline) Share(from, to int) string { return percent(float64(to-from) / float64(t.Steps)) }

func newTimeline(r result.Result, f result.Finding) timeline {
	// A witness is narrowed to one block, which says what was seen there. Its requests say how large they were.
	requests := f.Requests
	if len(requests) != len(f.Witness) {
		requests = f.Witness
	}
	shown := lanesToShow(f.Witness)
	var rows []uint64
	for _, i := range shown {
		if rows = append(rows, f.Witness[i].CallRow); f.Witness[i].Outcome.Phase != 0 {
			rows = append(rows, f.Witness[i].OutcomeRow)
		}
	}
	slices.Sort(rows)
	t, next := timeline{Steps: len(rows)}, 0
	for _, i := range shown {
		op := f.Witness[i]
		l := newLane(r, op)
		l.Place, l.LeftOut, next = describe.Place(r.Header.Device, requests[i].Call), i-next, i+1
		l.From, _ = slices.BinarySearch(rows, op.CallRow)
		l.To = len(rows)
		if l.Open = op.Outcome.Phase != formats.OK && op.Outcome.Phase != formats.Fail; !l.Open {
			l.To, _ = slices.BinarySearch(rows, op.OutcomeRow)
			l.To = max(l.To, l.From+1)
		}
		t.Lanes = append(t.Lanes, l)
	}
	if len(shown) > 0 {
		t.Captions = slices.DeleteFunc([]string{t.place(r, f), otherBlocks(f), paths(r.Header, f), clock(r.Header, f.Witness[0].Call)},
			func(caption string) bool { return caption == "" })
	}
	return t
}

func lanesToShow(witness []formats.Operation) (shown []int) {
	actions := 0
	for i, op := range witness {
		switch {
		case i < headLanes || i >= len(witness)-tailLanes:
		case !describe.FromClient(op.Call.Op) && actions < actionLanes:
			actions++
		default:
			continue
		}
		shown = append(shown, i)
	}
	return shown
}

func newLane(r result.Result, op formats.Operation) lane {
	l := lane{What: describe.Operation(r.Model, op), Place: describe.Place(r.Header.Device, op.Call), Kind: kind(&op.Call)}
	l.Called, l.Took = times(r.Header, op)
	var who []string
	if describe.FromClient(op.Call.Op) {
		who = append(who, fmt.Sprint("client ", op.Call.Client))
	}
	if takesPath(r.Header, op.Call) {
		who = append(who, describe.PathNumber(op.Call.Path))
	}
	l.Who = strings.Join(who, ", ")
	return l
}

func takesPath(h formats.Header, call formats.Event) bool {
	return len(h.Paths) > 1 && call.Snapshot == 0 && (describe.FromClient(call.Op) || call.Op == formats.Reopen)
}

// rangeLane leaves out what a read saw, which takes the eye from its range.
func rangeLane(r result.Result, op formats.Operation, reason string) lane {
	op.Outcome.Seen = nil
	l := newLane(r, op)
	l.Reason = reason
	return l
}

func suspectLanes(r result.Result, f result.Finding) (lanes []lane) {
	for _, op := range f.Suspects[:min(len(f.Suspects), tailLanes)] {
		lanes = append(lanes, rangeLane(r, op, diagnose.Reason(r.Header.Device, f, &op)))
	}
	return lanes
}

// place says where the proof lies. A key that all lanes share moves here from them.
func (t timeline) place(r result.Result, f result.Finding) string {
	if r.Model == formats.ModelBlock {
		var addresses []string
		for _, block := range provingBlocks(f) {
			addresses = append(addresses, describe.Address(r.Header.Device, block))
		}
		if len(addresses) == 0 {
			return ""
		}
		return "The proof is in " + strings.Join(addresses, ", and in ") + ". Reads show what they saw there."
	}
	var keys []string
	for _, l := range t.Lanes {
		if l.Place != "" {
			keys = append(keys, l.Place)
		}
	}
	if keys = slices.Compact(keys); len(keys) != 1 {
		return ""
	}
	for i := range t.Lanes {
		t.Lanes[i].Place = ""
	}
	return "All on " + keys[0] + "."
}

// provingBlocks are the first few of a finding's blocks that its witness reads. A torn snapshot takes several.
func provingBlocks(f result.Finding) []uint64 {
	const maxNamed = 4
	n := min(1, len(f.Blocks))
	for n < min(maxNamed, len(f.Blocks)) && slices.ContainsFunc(f.Witness, func(op formats.Operation) bool {
		return op.Call.Snapshot > 0 && op.Call.Count > 0 && op.Call.Block == f.Blocks[n]
	}) {
		n++
	}
	return f.Blocks[:n]
}

func otherBlocks(f result.Finding) string {
	const maxBlocks = 8
	others := f.Blocks[len(provingBlocks(f)):]
	if len(others) == 0 {
		return ""
	}
	list := fmt.Sprint(others[:min(len(others), maxBlocks)])
	return "Other blocks with this fault include " + strings.ReplaceAll(strings.Trim(list, "[]"), " ", ", ") + "."
}

// paths says what the paths of a finding's lanes are.
func paths(h formats.Header, f result.Finding) string {
	var named []string
	for _, op := range slices.Concat(f.Witness, f.Suspects) {
		if path := describe.Path(h, op.Call.Path); takesPath(h, op.Call) && len(named) < tailLanes && !slices.Contains(named, path) {
			named = append(named, path)
		}
	}
	if slices.Sort(named); len(named) == 0 {
		return ""
	}
	return "Requests took " + describe.List(named, "and") + "."
}

func clock(h formats.Header, first formats.Event) string {
	if h.Started.IsZero() {
		return "Times are the history's own."
	}
	return "Times are UTC, from " + wallClock(h, first).Format(time.DateOnly) + "."
}

func kind(call *formats.Event) string {
	switch {
	case !describe.FromClient(call.Op):
		return actionKinds[actionKind(call)].class
	case call.Op == formats.Read || call.Op == formats.Scan || call.Op == formats.Extents:
		return "read"
	case call.Op == formats.Flush:
		return "flush"
	}
	return "write"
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
		took = "+" + describe.Duration(time.Duration(op.Outcome.TimeNs-op.Call.TimeNs))
	}
	return wallClock(h, op.Call).Format("15:04:05.000000"), took
}
