package block

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/formats"
)

// breach is how a read broke the regular rules, as far as one pass can tell.
// Of the pieces of one block, the one with the greatest breach is blamed.
type breach uint8

const (
	sound breach = iota
	unstable
	// missed is a value that no valid write has. Its witness tells lost from stale, and both from a value never written.
	missed
	missedAfterCrash
	torn
	corrupt
	misdirected
	breaches
)

// suspect is a read at fault, with the operations that the cell knew to bear on it.
type suspect struct {
	block, read uint64
	row         int64
	breach      breach
	piece       formats.Run

	floor, durable       mark
	initial, rest, fixer sighting
}

// maxSuspects is how many occurrences of one breach get a closer look.
const maxSuspects = 8

// occurrences are the reads with one breach.
type occurrences struct {
	reads idSet
	// first holds the earliest reads, each at its first bad block.
	first []suspect
	// blocks is a fair sample of the blocks at fault: those with the least hashes, in that order.
	blocks []uint64
}

const maxSampledBlocks = 56

func (o *occurrences) sample(block uint64) {
	hash := func(b uint64) uint64 { return bits.Reverse64(b*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 }
	i, found := slices.BinarySearchFunc(o.blocks, hash(block), func(b, h uint64) int { return cmp.Compare(hash(b), h) })
	if !found && i < maxSampledBlocks {
		o.blocks = slices.Insert(o.blocks[:min(len(o.blocks), maxSampledBlocks-1)], i, block)
	}
}

func (o *occurrences) add(s suspect) {
	if !o.reads.has(s.read) && len(o.first) < maxSuspects {
		o.first = append(o.first, s)
	}
	o.reads.add(s.read)
	o.sample(s.block)
}

func (o *occurrences) merge(other *occurrences) {
	o.reads.merge(other.reads)
	for _, block := range other.blocks {
		o.sample(block)
	}
	o.first = append(o.first, other.first...)
	slices.SortFunc(o.first, func(a, b suspect) int { return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.block, b.block)) })
	o.first = slices.CompactFunc(o.first, func(a, b suspect) bool { return a.read == b.read })
	o.first = o.first[:min(len(o.first), maxSuspects)]
}

// tally is what a shard has counted and found.
type tally struct {
	racingReads, racingWrites              int64
	writesReadBack                         int64
	sawAWrite                              bool
	blocksRead, blocksUnconstrained, tears int64
	// verified holds the durable writes whose blocks were read after a crash.
	verified idSet

	found [breaches]occurrences

	// The reads that an Orderer had no place for are doubtful if it had to guess. unordered lists every extent that needs a closer look.
	disorder, doubtful occurrences
	unordered          []span
	// unconfirmed counts the orders that failed their replay, which would be a bug in the Orderer.
	unconfirmed int
}

func (s *shard) accuse(c *cell, r *request, b breach, piece formats.Run) {
	s.found[b].add(suspect{
		block: s.at.start, read: r.id, row: s.now, breach: b, piece: piece,
		floor: r.floor, durable: r.durable, initial: c.initial, rest: c.rest, fixer: c.fixer,
	})
	s.terms.onViolation()
}

func (t *tally) merge(other *tally) {
	t.racingReads += other.racingReads
	t.racingWrites += other.racingWrites
	t.writesReadBack += other.writesReadBack
	t.sawAWrite = t.sawAWrite || other.sawAWrite
	t.blocksRead += other.blocksRead
	t.blocksUnconstrained += other.blocksUnconstrained
	t.tears += other.tears
	t.verified.merge(other.verified)
	for b := range t.found {
		t.found[b].merge(&other.found[b])
	}
	t.disorder.merge(&other.disorder)
	t.doubtful.merge(&other.doubtful)
	t.unordered = append(t.unordered, other.unordered...)
	t.unconfirmed += other.unconfirmed
}

func (t *tally) suspects() (all []suspect) {
	for b := range t.found {
		all = append(all, t.found[b].first...)
	}
	return all
}

// idSet is a set of operations, at about a bit each where it is dense. The nil idSet is empty.
type idSet map[uint64]uint64

func (s idSet) has(id uint64) bool { return len(s) > 0 && s[id/64]>>(id%64)&1 != 0 }

func (s *idSet) add(id uint64) { s.addWord(id/64, 1<<(id%64)) }

func (s *idSet) addWord(word, members uint64) {
	if *s == nil {
		*s = idSet{}
	}
	(*s)[word] |= members
}

func (s *idSet) merge(other idSet) {
	for word, members := range other {
		s.addWord(word, members)
	}
}

func (s idSet) size() (n int64) {
	for _, members := range s {
		n += int64(bits.OnesCount64(members))
	}
	return n
}
