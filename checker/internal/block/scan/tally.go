package scan

import (
	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/formats"
)

// Tally is what the rules have found, and what they had to go on.
type Tally struct {
	RacingReads, RacingWrites, WritesReadBack int64
	// SawData says that a read saw a write of more than zeros.
	SawData bool
	// Unstable says that two reads disagreed where only the relaxed contract lets them.
	Unstable bool
	// These count blocks: as often as they were read, and then once each.
	BlocksRead, Unconstrained, Tears, BaseBlocks, MappedZeros int64
	Touched, Filled, Failing                                  int64
	// Durable holds the durable writes whose blocks were read after a crash.
	Durable IDSet
	// Tested holds, for each Group, the writes whose blocks were read after an execution that they came before or during.
	Tested [MaxGroups]IDSet
	// InSnapshots holds the numbers of the stamps that were found in snapshots.
	InSnapshots IDSet

	found   map[*contract.Breach]*Occurrences
	moments map[uint16]*snapshotMoments

	// The reads that an Orderer had no place for are Doubtful if it had to guess. Unordered lists every extent that needs a search.
	Disorder, Doubtful Occurrences
	Unordered          []Span
	// Unconfirmed counts the orders that failed their replay, which would be a bug in the Orderer.
	Unconfirmed int
}

// actionEnds follows the last success of each Group.
type actionEnds struct {
	groups map[uint64]int
	ends   []int64
	latest int64
}

func (a *actionEnds) apply(e *contract.Event) {
	switch {
	case e.Op != formats.Action:
	case e.Phase == formats.Call:
		if a.groups == nil {
			a.groups = map[uint64]int{}
		}
		a.groups[e.ID] = int(e.Value)
	case e.Phase == formats.OK:
		group := a.groups[e.ID]
		delete(a.groups, e.ID)
		for len(a.ends) <= group {
			a.ends = append(a.ends, 0)
		}
		a.ends[group], a.latest = e.Row, e.Row
	}
}

// count takes the judgement of a read of the volume.
func (s *shard) count(x *extentState) {
	r, blocks := &s.read, s.at.blocks()
	if r.Breach != nil {
		s.accuse(Accusation{Block: s.at.Start, Read: s.step.ID, Row: s.now, Violation: x.Violation(r)})
	}
	s.Unstable = s.Unstable || r.Unstable
	if s.step.Op == formats.Extents {
		// The map delivers no data, so it is no evidence that any can be read.
		s.MappedZeros += blocks
		return
	}
	s.raced, s.SawData = s.raced || r.Raced, s.SawData || r.Data
	s.BlocksRead += blocks
	s.WritesReadBack += int64(r.ReadBack)
	switch {
	case r.Unconstrained:
		s.Unconstrained += blocks
	case r.Base:
		s.BaseBlocks += blocks
	}
	if r.Tear {
		s.Tears += blocks
	}
	if r.Durable {
		s.Durable.Add(r.Request.Durable.ID)
	}
	if floor := r.Request.Floor; r.Floor && floor.Call < s.actions.latest {
		for group, end := range s.actions.ends {
			if floor.Call < end && end < r.Request.Call {
				s.Tested[group].Add(floor.ID)
			}
		}
	}
}

func (s *shard) countSnapshot(x *extentState) {
	r := &s.read
	if r.Breach != nil {
		s.accuse(Accusation{Block: s.at.Start, Read: s.step.ID, Row: s.now, Snapshot: s.step.Snapshot, Violation: x.Violation(r)})
		// Under relaxed, two reads of one block can tear a snapshot, and their witness need not hold the race that let them differ.
		if !s.Relaxed || r.Breach != contract.ChangedInSnapshot {
			return
		}
	}
	s.Unstable = s.Unstable || r.Unstable
	for _, gap := range r.Gaps {
		s.exclude(gap)
	}
	if !r.Unconstrained && r.Saw.Content == formats.Stamped && r.Saw.Value != 0 && !s.Repeated(r.Saw.Value) {
		s.InSnapshots.Add(formats.Stamp(r.Saw.Value).Number())
	}
}

// countExtent is for the end of the log.
func (s *shard) countExtent(x *extentState) {
	if x.touched {
		s.Touched += s.at.blocks()
	}
	if x.filled {
		s.Filled += s.at.blocks()
	}
	if v, row, doubtful := x.Unread(); v != nil {
		s.accuse(Accusation{Block: s.at.Start, Read: v.Cites[len(v.Cites)-1], Row: row, Violation: *v})
	} else if doubtful {
		s.Failing++
	}
}

func (t *Tally) merge(other *Tally) {
	t.RacingReads += other.RacingReads
	t.RacingWrites += other.RacingWrites
	t.WritesReadBack += other.WritesReadBack
	t.SawData = t.SawData || other.SawData
	t.Unstable = t.Unstable || other.Unstable
	t.BlocksRead += other.BlocksRead
	t.Unconstrained += other.Unconstrained
	t.Tears += other.Tears
	t.BaseBlocks += other.BaseBlocks
	t.MappedZeros += other.MappedZeros
	t.Touched += other.Touched
	t.Filled += other.Filled
	t.Failing += other.Failing
	t.Durable.merge(other.Durable)
	t.InSnapshots.merge(other.InSnapshots)
	for group := range t.Tested {
		t.Tested[group].merge(other.Tested[group])
	}
	for breach, o := range other.found {
		t.Found(breach).merge(o)
	}
	for snapshot, m := range other.moments {
		t.momentsOf(snapshot, m.during).Merge(&m.Moments)
	}
	t.Disorder.merge(&other.Disorder)
	t.Doubtful.merge(&other.Doubtful)
	t.Unordered = append(t.Unordered, other.Unordered...)
	t.Unconfirmed += other.Unconfirmed
}
