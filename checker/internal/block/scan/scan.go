// Package scan makes the one streaming pass over a block log.
//
// A router counts the events and deals them out by address to shards, one for
// each core. A shard splits ranges into extents of blocks that have had the
// same history, and for each applies the rules of package contract and builds
// a linearization. Memory follows the blocks touched and the operations in
// flight, and is charged to one account. No result depends on the number of shards.
package scan

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/formats"
)

// Config is the settings of a scan.
type Config struct {
	contract.Settings
	// Failed holds the operations known to end in Fail, which are left out.
	Failed IDSet
	// Jobs is the number of cores to use, and MemoryBytes what the extents may take.
	Jobs        int
	MemoryBytes int64
	// OnViolation is called, from any goroutine, whenever one is certain. It may be nil.
	OnViolation func()
}

// Result is what one pass over a log found.
type Result struct {
	Counts
	Tally
	Outages contract.Outages
	// Torn lists the snapshots that are from no single moment.
	Torn []TornSnapshot
	// OutOfMemory says that only the start of the log was judged.
	OutOfMemory bool
	// Undefined says that the map called a block which was never written a hole without defined content.
	Undefined bool
}

// shared is what the router and the shards have in common.
type shared struct {
	Config
	// roomBytes is the memory left for extents. Below 0, the scan only skips to the end.
	roomBytes atomic.Int64
	// surveyed says that the map has answered about much of the volume, and undefined that it left some first content open.
	surveyed, undefined atomic.Bool
}

func (s *shared) full() bool { return s.roomBytes.Load() < 0 }

// step is the part of an event that falls on one page, or an event without a range.
type step struct {
	contract.Event
	block uint64
	count uint32
	// runs is the number of the batch's Runs that belong to this step.
	runs uint32
	// first marks the first part of an event.
	first bool
}

// batch carries steps to a shard, without pointers into the reader's memory.
type batch struct {
	steps []step
	runs  []formats.Run
}

const (
	batchSteps = 1024
	// laneBatches lets the router run ahead of a shard by about one frame of a log.
	laneBatches = 8
	// maxShards is about as many as one router can feed.
	maxShards = 8
)

// lane is the way to one shard. It has no channels if the router runs the shard itself.
type lane struct {
	shard      *shard
	filling    *batch
	full, free chan *batch
}

func (l *lane) work() {
	for b := range l.full {
		l.shard.apply(b)
		l.free <- b
	}
	l.shard.finish(l.shard.now + 1)
}

// send hands over the steps so far.
func (l *lane) send() {
	b := l.filling
	if len(b.steps) == 0 {
		return
	}
	if l.full == nil {
		l.shard.apply(b)
	} else {
		l.full <- b
		b = <-l.free
	}
	b.steps, b.runs, l.filling = b.steps[:0], b.runs[:0], b
}

// Run applies the rules to every block of a log, and orders its operations.
func Run(ctx context.Context, log formats.Reader, c Config) (*Result, error) {
	r := newRouter(c)
	var shards sync.WaitGroup
	for _, l := range r.lanes {
		if c.Jobs > 1 {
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

	result := &Result{Counts: r.Counts, Outages: r.volume.Outages(), OutOfMemory: r.full(), Undefined: r.undefined.Load()}
	for _, l := range r.lanes {
		result.merge(&l.shard.Tally)
	}
	result.Torn = result.torn()
	return result, err
}
