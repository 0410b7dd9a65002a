package block

import (
	"sort"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// outage lasts from the call of a Crash to the return of the Recover that ends it.
//
// The loss may strike at any moment in between, as when the crash is a
// snapshot that is restored later. So only promises made before start count.
type outage struct {
	start, end int64
	// flushed is the latest call of a flush that succeeded before start.
	flushed int64
	// fenced is the latest time, in this outage or before, at which every earlier request was dead.
	fenced int64
	// ids are those of the first Crash, the last fenced one and the Recover, as far as they exist.
	ids []uint64
}

// timelineBuilder follows a log's flushes, crashes and recoveries.
type timelineBuilder struct {
	ended []outage
	// next is the outage under way if its start is set, and otherwise gathers flushed and fenced.
	next outage
	// calls holds the flushes and recoveries in flight.
	calls     map[uint64]int64
	lastCrash int64
}

// add returns the news for the shards, if there is any.
func (b *timelineBuilder) add(e *formats.Event, row int64) (step, bool) {
	down := b.next.start != 0
	call := b.calls[e.ID]
	delete(b.calls, e.ID)
	switch {
	case e.Op == formats.Crash && e.Phase == formats.Call:
		if b.lastCrash = row; !down {
			b.next.start, b.next.ids = row, []uint64{e.ID}
			return step{row: row, op: formats.Crash}, true
		}
	case e.Phase == formats.Call:
		if b.calls == nil {
			b.calls = map[uint64]int64{}
		}
		b.calls[e.ID] = row
	case e.Phase != formats.OK:
	case e.Op == formats.Crash && e.Flags&formats.Fenced != 0 && down:
		b.next.fenced, b.next.ids = row, append(b.next.ids[:1], e.ID)
	case e.Op == formats.Flush && !down && call > b.next.flushed:
		// One that was called before the last recovery covers no write that came after it.
		b.next.flushed = call
		return step{row: row, op: formats.Flush, value: uint64(call)}, true
	case e.Op == formats.Recover && down && call > b.lastCrash:
		b.next.end, b.next.ids = row, append(b.next.ids, e.ID)
		b.ended, b.next = append(b.ended, b.next), outage{fenced: b.next.fenced}
		return step{row: row, op: formats.Recover}, true
	}
	return step{}, false
}

// all includes an outage that never ended.
func (b *timelineBuilder) all() []outage {
	if b.next.start == 0 {
		return b.ended
	}
	b.next.end = linearize.Never
	return append(b.ended[:len(b.ended):len(b.ended)], b.next)
}

// timeline is what a shard knows of the log so far.
type timeline struct {
	ended []outage
	down  bool
	// flushed is the latest call of a successful flush, and recovered the end of the last outage.
	flushed, recovered int64
}

func (t *timeline) learn(s *step, outages []outage) {
	switch s.op {
	case formats.Flush:
		t.flushed = int64(s.value)
	case formats.Crash:
		t.down = true
	default:
		t.down, t.recovered, t.ended = false, s.row, outages[:len(t.ended)+1]
	}
}

// interrupted reports whether an outage overlaps an operation that returns now.
func (t *timeline) interrupted(call int64) bool { return t.down || call < t.recovered }

// endedBy counts the outages that were over at time row.
func endedBy(outages []outage, row int64) int {
	return sort.Search(len(outages), func(i int) bool { return outages[i].end > row })
}
