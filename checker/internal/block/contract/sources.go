package contract

import "slices"

// Source sums up a block's writes of one value, or its discards.
type Source struct {
	value uint64
	// Call is that of the last write, and until the latest time at which one is known to have been over.
	Call, until int64
	// heldSince is when a snapshot could first have held it, or 0 if none could now.
	heldSince int64
	// Tag is for the Block's user. Two blocks are alike if the same sources have one.
	Tag int64
	// InFlight counts the writes in flight, and open those that ended unknown and may still take effect.
	InFlight, open int32
	// replied says that the last write had an error reply, and proven that a read saw it and could have seen no other.
	replied, proven bool
	// unread is set in a write's first block, until a read sees it there.
	unread bool
}

// valid reports whether a read may see the source, given the latest call of a write that was over before it began.
func (s *Source) valid(floor int64) bool {
	return s != nil && (s.until > floor || s.InFlight > 0 || s.open > 0)
}

// table holds the sources that some read may still see.
type table struct {
	sources []Source
	// index exists while there are more than scanSources.
	index map[uint64]int32
	// kept is the length after the last pruning.
	kept int
}

const scanSources = 16

func (t *table) find(value uint64) *Source {
	if t.index != nil {
		if i, found := t.index[value]; found {
			return &t.sources[i]
		}
		return nil
	}
	for i := len(t.sources) - 1; i >= 0; i-- {
		if t.sources[i].value == value {
			return &t.sources[i]
		}
	}
	return nil
}

func (t *table) add(value uint64) *Source {
	t.sources = append(t.sources, Source{})
	last := len(t.sources) - 1
	if t.sources[last].value = value; t.index != nil {
		t.index[value] = int32(last)
	} else if last >= scanSources {
		t.reindex()
	}
	return &t.sources[last]
}

func (t *table) reindex() {
	if len(t.sources) <= scanSources {
		t.index = nil
		return
	}
	if clear(t.index); t.index == nil {
		t.index = make(map[uint64]int32, len(t.sources))
	}
	for i := range t.sources {
		t.index[t.sources[i].value] = int32(i)
	}
}

// prune drops what no read can see any more. A long table waits until that pays.
func (t *table) prune(floor int64) {
	if t.index != nil && len(t.sources) < 4*t.kept {
		return
	}
	kept := 0
	for i := range t.sources {
		if !t.sources[i].valid(floor) {
			continue
		} else if kept != i {
			t.sources[kept] = t.sources[i]
		}
		kept++
	}
	if t.sources, t.kept = t.sources[:kept], kept; t.index != nil {
		t.reindex()
	}
}

// copyFrom makes t the table of the blocks that follow the first of other's.
func (t *table) copyFrom(other *table) {
	t.sources, t.index, t.kept = append(t.sources[:0], other.sources...), nil, other.kept
	for i := range t.sources {
		t.sources[i].unread = false
	}
	t.reindex()
}

// alike reports whether t is what copyFrom would make of the table before it.
func (t *table) alike(before *table) bool {
	return slices.EqualFunc(t.sources, before.sources, func(a, b Source) bool {
		a.Tag, b.Tag, b.unread = min(a.Tag, 1), min(b.Tag, 1), false
		return a == b
	})
}
