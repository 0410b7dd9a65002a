package reducer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
)

// Run is some operations of a block log, in call order, with the Recipe that replays them.
// The range in its Header is all that a replay was allowed.
type Run struct {
	Header formats.Header
	Ops    []formats.Operation
	// Notes are those that a checker reads.
	Notes  []formats.Event
	Recipe replaylog.Recipe
}

// Requests leaves out what a recorder sends of its own accord, and the crashes of a server that exited on an error.
func (r Run) Requests() []formats.Operation {
	return slices.DeleteFunc(slices.Clone(r.Ops), func(op formats.Operation) bool {
		return replaylog.FromRecorder(r.Header, &op.Call) || op.Call.Op == formats.Crash && r.Header.Crashes == 0
	})
}

// NeedsStorage reports whether power cuts or injected faults may play a part.
func (r Run) NeedsStorage() bool {
	cuts := slices.ContainsFunc(r.Notes, func(n formats.Event) bool { return n.Detail.Key == faultlog.NoteCut })
	return r.takesFaults() && (!r.Recipe.Scripted || r.Faults() > 0 || len(r.Recipe.Scatter) > 0 || cuts)
}

// Encode returns the run as a compressed Arrow log, which asks of a target only what the run uses.
func (r Run) Encode() ([]byte, error) {
	var planned replaylog.Planned
	low, high := int64(-1), int64(0)
	for i, op := range r.Ops {
		planned.Add(&r.Ops[i].Call)
		if start, end := blocks(op); start < end {
			if high = max(high, end); low < 0 || start < low {
				low = start
			}
		}
	}
	h, low := r.Recipe.Into(planned.Into(r.Header)), max(low, 0)
	if room := h.Settings; room.LengthBytes > 0 {
		// What lies beyond is there only once the volume has grown.
		high = min(high, (room.OffsetBytes+room.LengthBytes)/r.blockBytes())
	}
	h.Settings.OffsetBytes, h.Settings.LengthBytes = low*r.blockBytes(), max(high-low, 0)*r.blockBytes()
	if r.takesFaults() && len(h.Settings.Links) == 0 && !r.NeedsStorage() && !slices.ContainsFunc(r.Ops, func(op formats.Operation) bool { return op.Call.Op == formats.Crash }) {
		h.Settings.Storage, h.Settings.StorageFaults = "", nil
		h.Features = slices.DeleteFunc(slices.Clone(h.Features), func(f formats.Feature) bool { return f == formats.FeatureStorage })
	}
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, h)
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.Write(r.events()), w.Close())
	return log.Bytes(), err
}

// events puts each note before the first event that was later.
func (r Run) events() []formats.Event {
	events := formats.Events(r.Ops)
	for _, note := range r.Notes {
		at := slices.IndexFunc(events, func(e formats.Event) bool { return e.TimeNs > note.TimeNs })
		if at < 0 {
			at = len(events)
		}
		events = slices.Insert(events, at, note)
	}
	return events
}

// Stamp is the kind of data that a call writes.
func (r Run) Stamp(call formats.Event) formats.Stamp {
	if call.Op != formats.Write || !r.Header.Has(formats.FeaturePatterns) {
		return 0
	}
	return formats.Stamp(call.Value)
}

// Describe gives one event's operation in words.
func (r Run) Describe(e formats.Event) string {
	name := map[formats.Op]string{
		formats.Read: "read", formats.Write: "write", formats.Zero: "write-zeroes", formats.Discard: "discard", formats.Flush: "flush",
		formats.Extents: "map query", formats.Crash: "crash", formats.Recover: "recovery", formats.Reopen: "reopening", formats.Action: "action",
	}[e.Op]
	if e.Op == formats.Action && e.Phase == formats.Call {
		name = fmt.Sprintf("%.20q", replaylog.KindOf(&e))
		name = name[1 : len(name)-1]
		if replaylog.KindOf(&e) == formats.ActionCommand {
			name += fmt.Sprint(" ", e.Value+1)
		}
	}
	if e.Count > 0 {
		name += fmt.Sprintf(" of %d bytes at %#x", int64(e.Count)*r.blockBytes(), int64(e.Block)*r.blockBytes())
	}
	if e.Snapshot > 0 && e.Op == formats.Read {
		name += ", from the snapshot"
	}
	if e.Flags&formats.FUA != 0 {
		name += ", with FUA"
	}
	if len(r.Header.Paths) > 1 && e.Count > 0 {
		name += fmt.Sprint(", on path ", e.Path+1)
	}
	if faults := replaylog.LabelOf(&e).String(); faults != "" {
		name += fmt.Sprintf(" (%.200s)", faults)
	}
	return name
}

func (r Run) blockBytes() int64 { return cmp.Or(r.Header.Device.BlockBytes, 4096) }

// duration is the time from the first call to the last.
func (r Run) duration() time.Duration {
	if len(r.Ops) == 0 {
		return 0
	}
	return time.Duration(r.Ops[len(r.Ops)-1].Call.TimeNs - r.Ops[0].Call.TimeNs)
}

// blocks is an operation's range.
func blocks(op formats.Operation) (start, end int64) {
	return int64(op.Call.Block), int64(op.Call.Block) + int64(op.Call.Count)
}

func isAction(op formats.Operation) bool {
	return op.Call.Op == formats.Crash || op.Call.Op == formats.Action
}

func isRead(op formats.Operation) bool {
	return op.Call.Op == formats.Read || op.Call.Op == formats.Extents
}

// with makes a run of a choice of r's requests. What they once returned is left out, since it may not follow from them any more.
func (r Run) with(requests []formats.Operation) Run {
	h := r.Header
	run := Run{Header: h, Recipe: r.Recipe}
	run.Recipe.Search = replaylog.Search{}
	run.Header.Workers = max(h.Device.Connections, len(h.Paths), 1)
	// A client keeps its NBD connection, and there are no more of them than can be busy at once.
	connections, idleFrom := uint32(max(h.Device.Connections, 1)), map[uint32]uint64{}
	taken := map[uint16]bool{0: true}
	for _, op := range requests {
		if op.Call.Op == formats.Action {
			taken[op.Call.Snapshot] = true
		} else if !taken[op.Call.Snapshot] {
			continue
		}
		// This leaves room among the rows for a recovery.
		op.CallRow, op.OutcomeRow = 4*op.CallRow, 4*op.OutcomeRow
		op.Call.Client %= connections
		for idleFrom[op.Call.Client] > op.CallRow {
			op.Call.Client += connections
		}
		idleFrom[op.Call.Client], run.Header.Workers = op.OutcomeRow, max(run.Header.Workers, int(op.Call.Client)+1)
		op.Outcome = formats.Event{Phase: formats.Unknown, TimeNs: op.Outcome.TimeNs}
		if run.Ops = append(run.Ops, op); op.Call.Op == formats.Crash {
			run.Ops = append(run.Ops, formats.Operation{
				Call:    formats.Event{Phase: formats.Call, Op: formats.Recover, Client: op.Call.Client, TimeNs: op.Outcome.TimeNs},
				Outcome: formats.Event{Phase: formats.OK, TimeNs: op.Outcome.TimeNs},
				CallRow: op.OutcomeRow + 1, OutcomeRow: op.OutcomeRow + 2,
			})
		}
	}
	return run
}

// races reports whether any requests overlap.
func (r Run) races() bool {
	requests := r.Requests()
	for i := 1; i < len(requests); i++ {
		if overlap(requests[i-1], requests[i]) {
			return true
		}
	}
	return false
}

// oneByOne makes an operation number i of a series in which none overlap.
func oneByOne(op *formats.Operation, i int) {
	op.CallRow, op.OutcomeRow, op.Call.TimeNs, op.Outcome.TimeNs = uint64(2*i), uint64(2*i+1), 0, 0
}

// Actions counts the crashes and the other actions.
func (r Run) Actions() int {
	return len(slices.DeleteFunc(r.Requests(), func(op formats.Operation) bool { return !isAction(op) }))
}

// Steps has a line for each request, which names those that were still in flight.
func (r Run) Steps() (lines []string) {
	var open []uint64
	for _, e := range formats.Events(r.Requests()) {
		if e.Phase != formats.Call {
			open = slices.DeleteFunc(open, func(number uint64) bool { return number == e.ID })
			continue
		}
		line := fmt.Sprintf("%2d. %s", e.ID, r.Describe(e))
		if len(open) > 0 {
			line += fmt.Sprint(", during ", strings.Trim(fmt.Sprint(open), "[]"))
		}
		lines, open = append(lines, line), append(open, e.ID)
	}
	return lines
}
