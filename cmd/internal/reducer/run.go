package reducer

import (
	"bytes"
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

// Run is some operations of a block log, in call order, with the Recipe that replays them.
type Run struct {
	Header formats.Header
	Ops    []formats.Operation
	Recipe replaylog.Recipe
}

// Requests leaves out what a recorder sends of its own accord.
func (r Run) Requests() []formats.Operation {
	return slices.DeleteFunc(slices.Clone(r.Ops), func(op formats.Operation) bool { return replaylog.FromRecorder(r.Header, &op.Call) })
}

// Encode returns the run as a compressed Arrow log, which asks of a target only what the run uses.
func (r Run) Encode() ([]byte, error) {
	var planned replaylog.Planned
	for i := range r.Ops {
		planned.Add(&r.Ops[i].Call)
	}
	h, all := r.Recipe.Into(planned.Into(r.Header)), hull(r.Ops)
	h.Settings.OffsetBytes, h.Settings.LengthBytes = all.start*r.blockBytes(), all.count()*r.blockBytes()
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, h)
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.Write(formats.Events(r.Ops)), w.Close())
	return log.Bytes(), err
}

func (r Run) blockBytes() int64 { return cmp.Or(r.Header.Device.BlockBytes, 4096) }

func isAction(op formats.Operation) bool {
	return op.Call.Op == formats.Crash || op.Call.Op == formats.Action
}

// toSend makes a run of a choice of requests. What they once returned is left out, since it may not follow from them any more.
func toSend(h formats.Header, requests []formats.Operation) Run {
	r := Run{Header: h}
	r.Header.Workers = max(h.Device.Connections, len(h.Paths), 1)
	// A client keeps its NBD connection, and there are no more of them than can be busy at once.
	connections, idleFrom := uint32(max(h.Device.Connections, 1)), map[uint32]uint64{}
	for _, op := range requests {
		// This leaves room among the rows for a recovery.
		op.CallRow, op.OutcomeRow = 4*op.CallRow, 4*op.OutcomeRow
		op.Call.Client %= connections
		for idleFrom[op.Call.Client] > op.CallRow {
			op.Call.Client += connections
		}
		idleFrom[op.Call.Client], r.Header.Workers = op.OutcomeRow, max(r.Header.Workers, int(op.Call.Client)+1)
		op.Outcome = formats.Event{Phase: formats.Unknown, TimeNs: op.Outcome.TimeNs}
		if r.Ops = append(r.Ops, op); op.Call.Op == formats.Crash {
			r.Ops = append(r.Ops, formats.Operation{
				Call:    formats.Event{Phase: formats.Call, Op: formats.Recover, Client: op.Call.Client, TimeNs: op.Outcome.TimeNs},
				Outcome: formats.Event{Phase: formats.OK, TimeNs: op.Outcome.TimeNs},
				CallRow: op.OutcomeRow + 1, OutcomeRow: op.OutcomeRow + 2,
			})
		}
	}
	return r
}

// withoutOrphans drops the reads of snapshots that are no longer taken.
func withoutOrphans(requests []formats.Operation) []formats.Operation {
	taken := map[uint16]bool{0: true}
	return slices.DeleteFunc(requests, func(op formats.Operation) bool {
		if op.Call.Op == formats.Action {
			taken[op.Call.Snapshot] = true
		}
		return !taken[op.Call.Snapshot]
	})
}

// work stands for the time that one round takes, in small requests.
func (r Run) work() (work float64) {
	const dataBytes, rangeBytes, actionWork = 32 << 10, 512 << 10, 300
	for _, op := range r.Ops {
		switch sizeBytes := float64(op.Call.Count) * float64(r.blockBytes()); {
		case isAction(op):
			work += actionWork
		case op.Call.Op == formats.Read || op.Call.Op == formats.Write:
			work += 1 + sizeBytes/dataBytes
		default:
			work += 1 + sizeBytes/rangeBytes
		}
	}
	return work
}

// lasts is the least time that one round takes.
func (r Run) lasts() time.Duration {
	if r.Recipe.Unpaced {
		return 0
	}
	return time.Duration(r.Ops[len(r.Ops)-1].Call.TimeNs - r.Ops[0].Call.TimeNs)
}

// maxRounds keeps a replay within the recorder's limits.
func (r Run) maxRounds() int {
	const maxActions, maxOps = 1000, 1 << 17
	actions := 0
	for _, op := range r.Ops {
		if isAction(op) {
			actions++
		}
	}
	rounds := min(replaylog.MaxRounds, maxOps/len(r.Ops))
	if actions > 0 {
		rounds = min(rounds, maxActions/actions)
	}
	return max(rounds, 1)
}

// Stride is a power of two, so that it keeps alignments. It moves a round clear of
// the last, and of the chunks that the last has allocated, as far as the room allows.
func (r Run) Stride(roomBytes int64) int64 {
	const leastBytes, ampleBytes, places = 64 << 10, 16 << 20, 256
	var spans []span
	for _, op := range r.Ops {
		if op.Call.Count > 0 {
			spans = append(spans, spanOf(op))
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	need, group := max(leastBytes, r.blockBytes(), min(roomBytes/places, ampleBytes)), span{}
	for i, s := range spans {
		if i == 0 || (s.start-group.end)*r.blockBytes() > leastBytes {
			group = s
		}
		group.end = max(group.end, s.end)
		need = max(need, group.count()*r.blockBytes())
	}
	return 1 << bits.Len64(uint64(need-1))
}
