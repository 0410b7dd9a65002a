package block

import (
	"context"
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
	batchSteps = 1024
	// laneBatches lets the router run ahead of a shard by about one frame of a log.
	laneBatches = 8
	// maxShards is about as many as one router can feed.
	maxShards = 8
)

// lane is the way to one shard.
type lane struct {
	shard      *shard
	filling    *batch
	full, free chan *batch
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
