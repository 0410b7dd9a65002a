package contract

import (
	"slices"
	"sort"
)

// Exclusion is a Gap, with the read that showed it.
type Exclusion struct {
	Gap
	Block, Read uint64
	Row         int64
}

// Moments is the rule that a snapshot is one instant. It gathers the gaps of all of its blocks.
type Moments struct {
	// excluded has no gap that lies within another, so both their starts and their ends ascend.
	excluded []Exclusion
}

// Exclude adds a gap, and reports whether it may have ruled out anything new.
// Of equal gaps the earliest read is kept, in whatever order they come.
func (m *Moments) Exclude(x Exclusion) bool {
	after := sort.Search(len(m.excluded), func(i int) bool { return m.excluded[i].From > x.From })
	from := after
	if after > 0 {
		switch before := &m.excluded[after-1]; {
		case before.Interval == x.Interval && (x.Row < before.Row || x.Row == before.Row && x.Block < before.Block):
			*before = x
			return false
		case before.To >= x.To:
			return false
		case before.From == x.From:
			from--
		}
	}
	for after < len(m.excluded) && m.excluded[after].To <= x.To {
		after++
	}
	m.excluded = slices.Replace(m.excluded, from, after, x)
	return true
}

// Merge adds the gaps of other blocks of the same snapshot.
func (m *Moments) Merge(other *Moments) {
	for _, x := range other.excluded {
		m.Exclude(x)
	}
}

// Torn returns the fewest gaps that leave no moment of a command, or nil if some moment is left.
func (m *Moments) Torn(during Interval) (cover []Exclusion) {
	for reached := during.From; reached < during.To; {
		n := sort.Search(len(m.excluded), func(i int) bool { return m.excluded[i].From > reached })
		if n == 0 || m.excluded[n-1].To <= reached {
			return nil
		}
		cover, reached = append(cover, m.excluded[n-1]), m.excluded[n-1].To
	}
	return cover
}
