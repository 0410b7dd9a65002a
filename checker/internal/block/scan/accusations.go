package scan

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
)

// Accusation is a read at fault in one block. Row is the time of its return.
type Accusation struct {
	Block, Read uint64
	Row         int64
	// Snapshot is the one that was read, or 0.
	Snapshot uint16
	contract.Violation
}

// MaxAccusations is how many reads with one breach get a closer look.
const MaxAccusations = 8

// Occurrences are the reads with one breach.
type Occurrences struct {
	Reads IDSet
	// First holds the earliest reads, each at its first bad block.
	First []Accusation
	// Blocks is a fair sample of the blocks at fault: those with the least hashes, in that order.
	Blocks []uint64
}

const maxSampledBlocks = 56

func (o *Occurrences) sample(block uint64) {
	hash := func(b uint64) uint64 { return bits.Reverse64(b*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 }
	i, found := slices.BinarySearchFunc(o.Blocks, hash(block), func(b, h uint64) int { return cmp.Compare(hash(b), h) })
	if !found && i < maxSampledBlocks {
		o.Blocks = slices.Insert(o.Blocks[:min(len(o.Blocks), maxSampledBlocks-1)], i, block)
	}
}

func (o *Occurrences) add(a Accusation) {
	if n := len(o.First); !o.Reads.Has(a.Read) && (n < MaxAccusations || a.Row < o.First[n-1].Row) {
		o.keep(a)
	}
	o.Reads.Add(a.Read)
	o.sample(a.Block)
}

func (o *Occurrences) keep(more ...Accusation) {
	o.First = append(o.First, more...)
	slices.SortStableFunc(o.First, func(a, b Accusation) int { return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(a.Block, b.Block)) })
	o.First = slices.CompactFunc(o.First, func(a, b Accusation) bool { return a.Read == b.Read })
	o.First = o.First[:min(len(o.First), MaxAccusations)]
}

func (o *Occurrences) merge(other *Occurrences) {
	o.Reads.merge(other.Reads)
	for _, block := range other.Blocks {
		o.sample(block)
	}
	o.keep(other.First...)
}

// Found returns the reads with a breach.
func (t *Tally) Found(b *contract.Breach) *Occurrences {
	if t.found[b] == nil {
		if t.found == nil {
			t.found = map[*contract.Breach]*Occurrences{}
		}
		t.found[b] = new(Occurrences)
	}
	return t.found[b]
}

// Accusations lists the first few for each breach, earliest first.
func (t *Tally) Accusations() (all []Accusation) {
	for _, o := range t.found {
		all = append(all, o.First...)
	}
	slices.SortFunc(all, func(a, b Accusation) int {
		return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(a.Breach.Rank, b.Breach.Rank), cmp.Compare(a.Breach.Rule, b.Breach.Rule))
	})
	return all
}

func (s *shard) accuse(a Accusation) {
	s.Found(a.Breach).add(a)
	if s.isCertain(&a.Violation) {
		s.OnViolation()
	}
}

// TornSnapshot is one whose blocks leave no moment of its command between them.
type TornSnapshot struct {
	Number uint16
	During contract.Interval
	Cover  []contract.Exclusion
}

// snapshotMoments is what some blocks say of the moment of one snapshot.
type snapshotMoments struct {
	contract.Moments
	during contract.Interval
}

func (t *Tally) momentsOf(snapshot uint16, during contract.Interval) *snapshotMoments {
	if t.moments[snapshot] == nil {
		if t.moments == nil {
			t.moments = map[uint16]*snapshotMoments{}
		}
		t.moments[snapshot] = &snapshotMoments{during: during}
	}
	return t.moments[snapshot]
}

func (s *shard) exclude(gap contract.Gap) {
	during, _ := s.volume.Snapshot(s.step.Snapshot)
	m := s.momentsOf(s.step.Snapshot, during)
	if m.Exclude(contract.Exclusion{Gap: gap, Block: s.at.Start, Read: s.step.ID, Row: s.now}) && m.Torn(during) != nil {
		s.OnViolation()
	}
}

func (t *Tally) torn() (all []TornSnapshot) {
	for _, number := range slices.Sorted(maps.Keys(t.moments)) {
		m := t.moments[number]
		if cover := m.Torn(m.during); cover != nil {
			all = append(all, TornSnapshot{number, m.during, cover})
		}
	}
	return all
}

// Violated reports whether any rule was broken.
func (r *Result) Violated() bool { return len(r.Torn) > 0 || len(r.Accusations()) > 0 }
