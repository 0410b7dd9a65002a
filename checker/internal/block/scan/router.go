package scan

import (
	"context"
	"errors"
	"io"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/formats"
)

// router reads a log once, counts its events, and deals them out to shards by page.
type router struct {
	*shared
	counter
	volume *contract.Volume
	lanes  []*lane
	row    int64
	// unjudged holds the reads of a snapshot that were called before it was there.
	unjudged IDSet
	// refused holds the tries so far of the queries that have not been answered since.
	refused map[query][]uint64
}

func newRouter(c Config) *router {
	if c.OnViolation == nil {
		c.OnViolation = func() {}
	}
	r := &router{shared: &shared{Config: c}, counter: newCounter(), volume: contract.NewVolume(c.Settings), row: contract.FirstRow}
	r.roomBytes.Store(c.MemoryBytes)
	for range min(max(c.Jobs, 1), maxShards) {
		r.lanes = append(r.lanes, &lane{shard: newShard(r.shared), filling: new(batch)})
	}
	return r
}

func (r *router) route(ctx context.Context, log formats.Reader) error {
	for ctx.Err() == nil {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i := range events {
			r.add(&events[i])
			r.row++
		}
		for _, l := range r.lanes {
			l.send()
		}
	}
	return ctx.Err()
}

func (r *router) add(e *formats.Event) {
	value, flags := e.Value, e.Flags
	switch e.Phase {
	case formats.Note:
		r.note(e)
		return
	case formats.Call:
		r.call(e, r.row)
		if e.Op == formats.Action {
			value = uint64(r.Actions[len(r.Actions)-1].Group)
		}
	default:
		if lastRead, retry := r.outcome(e, r.row); retry && e.Count == 1 {
			value, flags = lastRead, flags|formats.Retry
		}
		if e.Op == formats.Extents {
			r.answered(e)
		}
		if e.Phase == formats.Fail && (contract.Changes(e.Op) || e.Op == formats.Crash) && !r.Failed.Has(e.ID) {
			r.NewlyFailed.Add(e.ID)
		}
	}
	switch {
	case r.row > r.JudgedUntil || r.Failed.Has(e.ID):
	case e.Count == 0:
		r.broadcast(e, value)
	case e.Snapshot == 0 || r.judgesSnapshot(e):
		r.split(e, value, flags)
	}
}

func (r *router) broadcast(e *formats.Event, value uint64) {
	if !r.volume.Concerns(e.Op) {
		return
	}
	s := step{Event: contract.Event{Row: r.row, ID: e.ID, Value: value, Path: e.Path, Snapshot: e.Snapshot, Op: e.Op, Phase: e.Phase, Flags: e.Flags}}
	r.volume.Apply(&s.Event)
	if f := r.volume.Restart(); f.At == r.row {
		r.action(e.ID).Fenced = f.Before
	}
	for _, l := range r.lanes {
		l.filling.steps = append(l.filling.steps, s)
	}
}

// judgesSnapshot reports whether an event is the success of a snapshot's read to which the rules apply.
func (r *router) judgesSnapshot(e *formats.Event) bool {
	_, judged := r.volume.Snapshot(e.Snapshot)
	if e.Phase == formats.Call && !judged {
		r.unjudged.Add(e.ID)
	}
	if e.Phase != formats.OK {
		return false
	}
	s := r.Snapshots[e.Snapshot]
	if judged = judged && !r.unjudged.Has(e.ID); judged {
		s.Judged++
	} else {
		s.Unjudged++
	}
	return judged
}

func (r *router) split(e *formats.Event, value uint64, flags formats.Flags) {
	seen := runCursor{rest: e.Seen}
	for block, end := e.Block, e.Block+uint64(e.Count); block < end && !r.full(); {
		page, pageEnd := pageOf(block)
		held, heldEnd := value, end
		if e.Phase == formats.Call && e.Op == formats.Write {
			held, heldEnd = r.ValueIn(value, block)
		}
		count := uint32(min(end, pageEnd, heldEnd) - block)
		l := r.lanes[page*0x9e3779b97f4a7c15>>32*uint64(len(r.lanes))>>32]
		b := l.filling
		before := len(b.runs)
		if count == e.Count && len(e.Seen) == 1 {
			b.runs = append(b.runs, e.Seen[0])
		} else if len(e.Seen) > 0 {
			b.runs = seen.take(b.runs, count)
		}
		// A literal would be built on the stack and copied, which stalls on the stores before it.
		b.steps = append(b.steps, step{})
		s := &b.steps[len(b.steps)-1]
		s.Row, s.ID, s.Value, s.Path, s.Snapshot, s.Op, s.Phase, s.Flags = r.row, e.ID, held, e.Path, e.Snapshot, e.Op, e.Phase, flags
		s.block, s.count, s.runs, s.first = block, count, uint32(len(b.runs)-before), block == e.Block
		if block += uint64(count); len(b.steps) >= batchSteps {
			l.send()
		}
	}
}

// runCursor walks through what a read saw.
type runCursor struct {
	rest []formats.Run
	// used counts the blocks already taken from rest[0].
	used uint32
}

// take appends the Runs of the next count blocks.
func (c *runCursor) take(to []formats.Run, count uint32) []formats.Run {
	for count > 0 {
		head, parts, rest := formats.SplitRun(c.rest)
		left := head.Count - c.used
		if head.Count = min(left, count); head.Count == left {
			c.rest, c.used = rest, 0
		} else {
			c.used += count
		}
		to, count = append(append(to, head), parts...), count-head.Count
	}
	return to
}
