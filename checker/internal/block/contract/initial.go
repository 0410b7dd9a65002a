package contract

import "github.com/stampede/stampede/formats"

// NotTheBase is other first content than the base image's.
var NotTheBase = &Breach{WrongBase, "which is not what the base image holds there, and which no write wrote", 7}

// notOfThisRun reports whether a piece can have been on the device before the run.
func (v *Volume) notOfThisRun(piece formats.Run) bool {
	switch piece.Content {
	case formats.Misplaced, formats.Untouched:
		return false
	case formats.Stamped:
		return piece.Value == 0 || !v.Recorded()
	}
	return true
}

// fitsInitial reports whether a piece can be first content, whatever other reads saw.
// Such content is blurred if a write may have torn it too slightly to be recognised.
func (v *Volume) fitsInitial(saw *Seen, piece formats.Run, blurred bool) bool {
	switch {
	case v.AllowUnzeroed:
		// A recycled chunk holds whatever was last written to it, and a copy does not say where that was meant to go.
		return v.notOfThisRun(piece) || piece.Content == formats.Misplaced || piece.Content == formats.Stamped && v.Repeated(piece.Value)
	case !v.notOfThisRun(piece):
		return false
	}
	return !v.hasBase || saw.isBase || mayBeAnyData(saw, piece, blurred)
}

// mayBeAnyData reports whether a piece cannot be told from data of which only a hash is known.
func mayBeAnyData(saw *Seen, piece formats.Run, blurred bool) bool {
	if saw.Content == formats.Mixed {
		// A part has no hash, and may well be zeros.
		return piece.Content != formats.Stamped || piece.Value == 0
	}
	return piece.Content != formats.Stamped && blurred
}

func (b *Block) blurred(v *Volume) bool { return b.written && !v.Atomic }

// mayBeInitial reports whether a piece can be what a used device held at the start.
func (b *Block) mayBeInitial(v *Volume, r *Read, piece formats.Run) bool {
	switch {
	case b.initialUntil <= r.floor || !v.fitsInitial(&r.Saw, piece, b.blurred(v)):
		return false
	case !b.initial.Exists || b.initial.matches(piece):
		return true
	}
	return b.initial.content != formats.Stamped && mayBeAnyData(&r.Saw, piece, b.blurred(v))
}

// wasInitial reports whether a piece that no write wrote is known to be first content.
func (b *Block) wasInitial(v *Volume, piece formats.Run) bool {
	if v.hasBase {
		return piece.Content == formats.Base
	}
	return piece.Content == formats.OtherRun && v.used || b.initial.matches(piece)
}

// learnInitial lets the first read that sees unknown first content fix it.
func (b *Block) learnInitial(v *Volume, r *Read) {
	switch {
	case v.AllowUnzeroed:
		r.Unconstrained = true
	case v.hasBase:
		r.Base = r.Saw.isBase
	case !b.initial.Exists:
		if r.Unconstrained = true; !v.AllowUnstable && (r.Saw.Content == formats.Stamped || !b.blurred(v)) {
			b.initial = r.observation()
		}
	}
}
