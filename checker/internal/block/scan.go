package block

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/stampede/stampede/formats"
)

// firstRow is the time of a log's first event. Times are rows, and the initial
// content is a write that returns at initialRow.
const (
	initialRow = 1
	firstRow   = 2
)

// terms are the settings of one scan, shared by its shards.
type terms struct {
	header formats.Header
	// atomic is the linearizable contract, under which nothing tears and an unknown write stays open.
	atomic        bool
	allowUnstable bool
	// failed holds the operations known to end in Fail, which are left out.
	failed      idSet
	onViolation func()
	// roomBytes is the memory left for cells. Below 0, the scan only skips to the end.
	roomBytes atomic.Int64
}

// recorded reports whether the log is a recorder's, whose values are stamps:
// unique, and not on the device before the run.
func (t *terms) recorded() bool { return t.header.RunID != "" }

// step is the part of an event that falls on one page, or news of the timeline.
type step struct {
	row              int64
	id, block, value uint64
	count            uint32
	// runs is the number of the batch's Runs that belong to this step.
	runs  uint32
	op    formats.Op
	phase formats.Phase
	flags formats.Flags
	// lead marks the first part of an event.
	lead bool
}

// batch carries steps to a shard, without pointers into the reader's memory.
type batch struct {
	steps   []step
	runs    []formats.Run
	outages []outage
}

const (
	batchSteps = 4096
	// laneBatches lets the router run ahead of a shard by about one frame of a log.
	laneBatches = 6
	// maxShards is about as many as one router can feed.
	maxShards = 8
)

// lane is the way to one shard.
type lane struct {
	shard      *shard
	filling    *batch
	full, free chan *batch
}

// census is what the router counts.
type census struct {
	commands [formats.Recover + 1]int64
	// reads counts the successful ones, and unknown the writes that may or may not have taken effect.
	calls, reads, fua, unknown int64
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

// scanned is what one pass over a log found.
type scanned struct {
	census
	tally
	outages   []outage
	outOfRoom bool
}

// scan applies the regular rules to every block, and orders its operations.
func scan(ctx context.Context, log formats.Reader, t *terms, jobs int) (*scanned, error) {
	r := &router{terms: t, row: firstRow}
	var shards sync.WaitGroup
	for range min(jobs, maxShards) {
		l := &lane{shard: newShard(t), filling: new(batch)}
		if r.lanes = append(r.lanes, l); jobs > 1 {
			l.full, l.free = make(chan *batch, laneBatches), make(chan *batch, laneBatches)
			for range laneBatches - 1 {
				l.free <- new(batch)
			}
			shards.Go(l.work)
		}
	}
	err := r.route(ctx, log)
	for _, l := range r.lanes {
		if l.full != nil {
			close(l.full)
		} else {
			l.shard.finish(r.row)
		}
	}
	shards.Wait()

	s := &scanned{census: r.census, outages: r.timeline.all(), outOfRoom: t.roomBytes.Load() < 0}
	for _, l := range r.lanes {
		s.merge(&l.shard.tally)
	}
	return s, err
}

func (l *lane) work() {
	for b := range l.full {
		l.shard.apply(b)
		l.free <- b
	}
	l.shard.finish(l.shard.now + 1)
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
	case e.Op == formats.Read:
		if e.Phase == formats.OK {
			r.reads++
		}
	case e.Phase == formats.Unknown && e.Op <= formats.Discard:
		r.unknown++
		r.refusedDiscard = r.refusedDiscard || e.Op == formats.Discard && e.Flags&formats.Replied != 0
	case e.Phase == formats.Fail && e.Op != formats.Flush && e.Op != formats.Recover && !r.terms.failed.has(e.ID):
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
		if count == e.Count {
			b.runs = append(b.runs, e.Seen...)
		} else if len(e.Seen) > 0 {
			b.runs = seen.take(b.runs, count)
		}
		b.steps = append(b.steps, step{
			row: r.row, id: e.ID, block: block, value: e.Value, count: count, runs: uint32(len(b.runs) - before),
			op: e.Op, phase: e.Phase, flags: e.Flags, lead: block == e.Block,
		})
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
