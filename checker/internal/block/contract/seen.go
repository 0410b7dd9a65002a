package contract

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// Seen is what a read found in one block.
type Seen struct {
	// Run has plain zeros where the log has a base image's zeros, since a write may have put them there too, and likewise anonymous data.
	formats.Run
	Parts []formats.Run
	// Undefined says that what is Unstated here is a hole without defined content.
	Undefined bool
	isBase    bool
	whole     [1]formats.Run
}

// Take makes s the first run of a read's Seen, and returns the others.
func (s *Seen) Take(runs []formats.Run) (rest []formats.Run) {
	s.Run, s.Parts, rest = formats.SplitRun(runs)
	if s.isBase = s.Content == formats.Base; s.isBase && s.Value != 1 {
		s.Content = formats.Stamped
	}
	if s.Undefined = s.Content == formats.Undefined; s.Undefined {
		s.Content = formats.Unstated
	}
	return rest
}

// Pieces returns the parts of a mix, or else the whole.
func (s *Seen) Pieces() []formats.Run {
	if s.Content == formats.Mixed {
		return s.Parts
	}
	s.whole[0] = s.Run
	return s.whole[:]
}

// Shows reports whether any piece is from a write of value.
func (s *Seen) Shows(value uint64) bool {
	return slices.ContainsFunc(s.Pieces(), func(p formats.Run) bool { return p.Content == formats.Stamped && p.Value == value })
}

// IsStray reports whether a piece is a few bytes that belong to none of its block's other parts.
func IsStray(piece formats.Run) bool { return piece.Content == formats.Garbage && piece.Other != 0 }

// Observation remembers a read and what it saw. The zero Observation is none.
type Observation struct {
	ID      uint64
	value   uint64
	content formats.Content
	Exists  bool
}

func (r *Read) observation() Observation { return Observation{r.id, r.Saw.Value, r.Saw.Content, true} }

func (o Observation) matches(run formats.Run) bool {
	return o.Exists && o.content == run.Content && o.value == run.Value
}
