package block

import (
	"context"
	"errors"
	"io"

	"github.com/stampede/stampede/formats"
)

// census is what the router counts.
type census struct {
	commands [formats.Recover + 1]int64
	// reads counts the successful ones, and unknown the writes that may or may not have taken effect.
	calls, reads, fua, unknown int64
	failedFlushes              int64
	// readBalance is the reads that succeeded less those that were refused, since the last
	// recovery. unreadable says that it ended below 0 in some earlier stretch.
	readBalance int64
	unreadable  bool
	// refusedDiscard says that a discard had an error reply.
	refusedDiscard bool
	// failed holds the writes and crashes that ended in Fail without terms knowing.
	failed idSet
}

// router reads a log once, and deals its events out to shards by page.
type router struct {
	terms    *terms
	lanes    []*lane
	timeline timelineBuilder
	row      int64
	census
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
			r.send(l)
		}
	}
	return ctx.Err()
}

func (r *router) send(l *lane) {
	b := l.filling
	if len(b.steps) == 0 {
		return
	}
	if b.outages = r.timeline.ended; l.full == nil {
		l.shard.apply(b)
	} else {
		l.full <- b
		b = <-l.free
	}
	b.steps, b.runs, l.filling = b.steps[:0], b.runs[:0], b
}

func (r *router) add(e *formats.Event) {
	switch {
	case e.Phase == formats.Note:
		return
	case e.Phase == formats.Call:
		r.calls++
		if r.commands[e.Op]++; e.Flags&formats.FUA != 0 && e.Op == formats.Write {
			r.fua++
		}
	case e.Op == formats.Read && e.Phase == formats.OK:
		r.reads++
		r.readBalance++
	case e.Op == formats.Read:
		if e.Phase == formats.Fail {
			r.readBalance--
		}
	case e.Op == formats.Recover:
		r.unreadable, r.readBalance = r.unreadable || r.readBalance < 0, 0
	case e.Phase == formats.OK:
	case e.Op == formats.Flush:
		r.failedFlushes++
	case e.Phase == formats.Unknown && e.Op <= formats.Discard:
		r.unknown++
		r.refusedDiscard = r.refusedDiscard || e.Op == formats.Discard && e.Flags&formats.Replied != 0
	case e.Phase == formats.Fail && !r.terms.failed.has(e.ID):
		r.failed.add(e.ID)
	}
	if r.terms.failed.has(e.ID) {
		return
	}
	if e.Op <= formats.Discard {
		r.split(e)
	} else if r.terms.header.Crashes > 0 {
		if news, ok := r.timeline.add(e, r.row); ok {
			for _, l := range r.lanes {
				l.filling.steps = append(l.filling.steps, news)
			}
		}
	}
}

func (r *router) split(e *formats.Event) {
	seen := runCursor{rest: e.Seen}
	for block, end := e.Block, e.Block+uint64(e.Count); block < end && r.terms.roomBytes.Load() >= 0; {
		page, pageEnd := pageOf(block)
		count := uint32(min(end, pageEnd) - block)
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
		s.row, s.id, s.block, s.value, s.count, s.runs = r.row, e.ID, block, e.Value, count, uint32(len(b.runs)-before)
		s.op, s.phase, s.flags, s.lead = e.Op, e.Phase, e.Flags, block == e.Block
		if block += uint64(count); len(b.steps) >= batchSteps {
			r.send(l)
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
