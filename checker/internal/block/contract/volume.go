package contract

import (
	"slices"
	"sort"

	"github.com/stampede/stampede/formats"
)

// Interval is the moments from just after row From to just before row To.
type Interval struct{ From, To int64 }

// Outage lasts from the call of a Crash to the return of the Recover that ends it.
//
// The loss may strike at any moment in between, as when the crash is a
// snapshot that is restored later. So only promises made before Start count.
type Outage struct {
	Start, End int64
	// Fenced is the latest time, in this outage or before, at which a crash had killed every earlier request.
	Fenced int64
	// IDs are those of the first Crash, the last fenced one and the Recover, as far as they exist.
	IDs []uint64
	// restart is the last before End.
	restart Fence
}

// Fence says that from time At on, no request that was called before Before can take effect.
type Fence struct{ Before, At int64 }

// flush succeeded at time done, and covers the writes that were called after since and returned before call.
type flush struct{ since, call, done int64 }

// path is one way to the volume.
type path struct {
	// flushes are in the order of their calls and of their returns.
	flushes []flush
	// reopened is the last call or return of a Reopen, and reopening counts those in flight.
	reopened  int64
	reopening int
}

// Volume is what has happened to all blocks alike.
type Volume struct {
	Settings
	// volatile says that some acknowledged writes are not durable, and that it matters which.
	volatile, used, hasBase, takesSnapshots bool
	// snapshotsMaySplit says that it matters when the copies of a block may have differed.
	snapshotsMaySplit bool

	// changed is the time of the last event that a Block has to catch up with.
	changed int64
	// calls holds the times of the operations in flight.
	calls map[uint64]int64
	paths []path

	outages []Outage
	// next is the outage under way if its Start is set.
	next                 Outage
	lastCrash, recovered int64
	// restart is the last fence of an Action, and firstReopen the first call of a Reopen since the last Action's.
	restart     Fence
	firstReopen int64

	snapshots map[uint16]Interval
	// taking is the times during which any snapshot's command ran, and takers counts those that are running.
	taking []Interval
	takers int

	// covered and held are scratch space.
	covered []ack
	held    []held
}

// NewVolume returns one to which nothing has happened.
func NewVolume(s Settings) *Volume {
	h := s.Header
	v := &Volume{
		Settings: s, used: s.Used(), hasBase: h.Has(formats.FeatureBase), takesSnapshots: h.Has(formats.FeatureSnapshots),
		calls: map[uint64]int64{}, paths: make([]path, max(len(h.Paths), 1)), snapshots: map[uint16]Interval{},
	}
	v.snapshotsMaySplit = s.Relaxed && v.takesSnapshots
	mayCrash := h.Crashes > 0 || h.Has(formats.FeatureStorage)
	v.volatile = h.Device.WriteCache && (mayCrash || v.takesSnapshots && h.SnapshotHolds != formats.HoldsAcknowledged)
	return v
}

// Concerns reports whether Apply needs the events of an operation that has no range.
func (v *Volume) Concerns(op formats.Op) bool { return op != formats.Flush || v.volatile }

// Apply takes an event of an operation that has no range.
func (v *Volume) Apply(e *Event) {
	call := v.calls[e.ID]
	if delete(v.calls, e.ID); e.Phase == formats.Call {
		v.calls[e.ID] = e.Row
	}
	switch e.Op {
	case formats.Flush:
		if e.Phase == formats.OK {
			v.flushed(&v.paths[e.Path], call, e.Row)
		}
	case formats.Crash:
		v.crash(e)
	case formats.Recover:
		if e.Phase == formats.OK && v.down() && call > v.lastCrash {
			v.next.End, v.next.IDs, v.next.restart = e.Row, append(v.next.IDs, e.ID), v.restart
			v.outages, v.next = append(v.outages, v.next), Outage{Fenced: v.next.Fenced}
			v.recovered, v.changed = e.Row, e.Row
		}
	case formats.Reopen:
		v.reopen(&v.paths[e.Path], e)
	case formats.Action:
		v.action(e, call)
	}
}

func (v *Volume) crash(e *Event) {
	switch {
	case e.Phase == formats.Call:
		if v.lastCrash = e.Row; !v.down() {
			v.next.Start, v.next.IDs = e.Row, []uint64{e.ID}
		}
	case e.Phase == formats.OK && e.Flags&formats.Fenced != 0 && v.down():
		v.next.Fenced, v.next.IDs = e.Row, append(v.next.IDs[:1], e.ID)
	}
}

func (v *Volume) reopen(p *path, e *Event) {
	if p.reopened = e.Row; e.Phase != formats.Call {
		p.reopening--
		return
	}
	p.reopening++
	v.firstReopen = min(v.firstReopen, e.Row)
}

// action excuses nothing. It may fence, and it may take a snapshot.
func (v *Volume) action(e *Event, call int64) {
	switch {
	case e.Phase == formats.Call:
		v.firstReopen = Never
	case e.Phase == formats.OK && e.Flags&formats.Fenced != 0:
		// What was sent after a reopening went to the new server.
		v.restart, v.changed = Fence{Before: min(v.firstReopen, e.Row), At: e.Row}, e.Row
	}
	switch {
	case e.Snapshot == 0:
	case e.Phase == formats.Call:
		if v.takers++; v.takers == 1 {
			v.taking = append(v.taking, Interval{e.Row, Never})
		}
	default:
		if v.takers--; v.takers == 0 {
			v.taking[len(v.taking)-1].To = e.Row
		}
		if e.Phase == formats.OK {
			v.snapshots[e.Snapshot] = Interval{call, e.Row}
		}
	}
}

func (v *Volume) flushed(p *path, call, done int64) {
	f, last := flush{max(p.reopened, v.recovered), call, done}, len(p.flushes)-1
	switch {
	case v.down() || p.reopening > 0 || call < f.since || last >= 0 && call < p.flushes[last].call:
		return
	case last >= 0 && p.flushes[last].since == f.since && !v.wasTaking(Interval{p.flushes[last].done, done}):
		// Only a snapshot can tell which of the two made a write durable.
		p.flushes[last] = f
	default:
		p.flushes = append(p.flushes, f)
	}
	v.changed = done
}

// flushedAt returns the time at which a flush made a write durable, or Never.
func (v *Volume) flushedAt(a ack) int64 {
	flushes := v.paths[a.path].flushes
	n := sort.Search(len(flushes), func(i int) bool { return flushes[i].call > a.row })
	if n == len(flushes) || flushes[n].since > a.write.Call {
		return Never
	}
	return flushes[n].done
}

// wasTaking reports whether a snapshot's command ran at any of some moments.
func (v *Volume) wasTaking(during Interval) bool {
	n := sort.Search(len(v.taking), func(i int) bool { return v.taking[i].To > during.From })
	return n < len(v.taking) && v.taking[n].From < during.To
}

func (v *Volume) down() bool { return v.next.Start != 0 }

// interrupted reports whether there has been an outage at any time since call.
func (v *Volume) interrupted(call int64) bool { return v.down() || call < v.recovered }

// Recovered is the end of the last outage that has ended, or 0.
func (v *Volume) Recovered() int64 { return v.recovered }

// Restart is the last fence of an Action, or else zero.
func (v *Volume) Restart() Fence { return v.restart }

// Outages includes one that has not ended, with an End of Never.
func (v *Volume) Outages() Outages {
	all := slices.Clip(v.outages)
	if v.down() {
		all = append(all, v.next)
		all[len(all)-1].End = Never
	}
	return all
}

// Outages are in the order of time.
type Outages []Outage

// EndedBy counts those that were over at time row.
func (o Outages) EndedBy(row int64) int {
	return sort.Search(len(o), func(i int) bool { return o[i].End > row })
}
