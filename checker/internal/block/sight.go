package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// sight is what a read found in one block.
type sight struct {
	formats.Run
	parts []formats.Run
	whole [1]formats.Run
}

// pieces returns the parts of a mix, or else the whole.
func (s *sight) pieces() []formats.Run {
	if s.Content == formats.Mixed {
		return s.parts
	}
	s.whole[0] = s.Run
	return s.whole[:]
}

func (s *sight) shows(value uint64) bool {
	return slices.ContainsFunc(s.pieces(), func(p formats.Run) bool { return p.Content == formats.Stamped && p.Value == value })
}

// isStray reports whether a piece is a few bytes that belong to none of its block's other parts.
func isStray(piece formats.Run) bool { return piece.Content == formats.Garbage && piece.Other != 0 }

// sighting remembers a read and what it saw. The zero sighting is none.
type sighting struct {
	id, value uint64
	content   formats.Content
	exists    bool
}

func (s *sight) by(r *request) sighting { return sighting{r.id, s.Value, s.Content, true} }

func (s sighting) matches(run formats.Run) bool {
	return s.exists && s.content == run.Content && s.value == run.Value
}
