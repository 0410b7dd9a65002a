package contract

// Fills and sparse data name no write. A block of them is right if a write of those bytes
// explains it, and is otherwise judged as unknown data, which first content or a tear may explain.
// A part of them cannot be recognised at all. So while such a write may be mixed with anything,
// unknown data in its block is excused, and a read proves no more than what it names.

import (
	"math"
	"slices"

	"github.com/stampede/stampede/formats"
)

// Repeated reports whether a recorder may have written a value more than once.
func (s *Settings) Repeated(value uint64) bool {
	return formats.Stamp(value).Repeated() && s.Header.Has(formats.FeaturePatterns)
}

// ValueIn is what a write of value leaves in a block, and end the first block after it that may hold something else.
func (s *Settings) ValueIn(value, block uint64) (held, end uint64) {
	if !s.Header.Anonymous(value) {
		return value, math.MaxUint64
	}
	stamp, end := formats.Stamp(value).In(block, s.Header.Device.BlockBytes)
	return uint64(stamp), end
}

// IsAnonymous reports whether a piece is a whole block of anonymous data.
func (s *Settings) IsAnonymous(piece formats.Run) bool {
	return piece.Content == formats.Stamped && s.Header.Anonymous(piece.Value)
}

// unnamed is a block of anonymous data, taken for unknown data.
func (s *Seen) unnamed() formats.Run { return formats.Stamp(s.Value).Unnamed(s.Count) }

// blamed is what a block of anonymous data is called once it is known to be wrong.
func (s *Seen) blamed(mayBeFirst bool) formats.Run {
	switch {
	case s.isBase:
		return formats.Run{Content: formats.Base, Value: 1, Count: s.Count}
	case mayBeFirst:
		return s.unnamed()
	}
	return s.Run
}

// judgeUnnamed is the first rule for anonymous data that no write explains.
func (b *Block) judgeUnnamed(v *Volume, r *Read) *Breach {
	named := r.Saw.Run
	r.Saw.Run = r.Saw.unnamed()
	breach := b.isMadeOfCandidates(v, r)
	r.Saw.Run = named
	if breach == nil {
		return nil
	}
	r.Piece = r.Saw.blamed(b.initialUntil > r.floor)
	return b.classify(v, r, r.Piece)
}

// mayBePartOf reports whether a piece can be what shows of a write of value in a mix.
func (v *Volume) mayBePartOf(value uint64, piece formats.Run) bool {
	zeros := piece.Content == formats.Stamped && piece.Value == 0
	return v.Header.Anonymous(value) && (piece.Content == formats.Garbage || zeros && formats.Stamp(value).Pattern() == formats.Sparse)
}

// mayBeTornAnonymous reports whether a piece can come from a tear between an anonymous write and another candidate.
func (b *Block) mayBeTornAnonymous(v *Volume, r *Read, piece formats.Run) bool {
	candidates, explained := 0, false
	if b.initialUntil > r.floor {
		candidates++
	}
	for i := range b.writes.sources {
		if src := &b.writes.sources[i]; src.valid(r.floor) {
			candidates++
			explained = explained || v.mayBePartOf(src.value, piece)
		}
	}
	return explained && candidates > 1 && (!v.Atomic || b.splitByCrash(v, r))
}

// isVague reports whether an anonymous write may have a part in what a read saw.
func (b *Block) isVague(v *Volume, r *Read) bool {
	// A block may have very many sources, so they are looked at last.
	if !slices.ContainsFunc(r.Saw.Pieces(), func(p formats.Run) bool { return p.Content != formats.Stamped || p.Value == 0 || v.IsAnonymous(p) }) ||
		!v.Header.Has(formats.FeaturePatterns) {
		return false
	}
	for i := range b.writes.sources {
		if src := &b.writes.sources[i]; src.valid(r.floor) && v.Header.Anonymous(src.value) {
			return true
		}
	}
	return false
}
