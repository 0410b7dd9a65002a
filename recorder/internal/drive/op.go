package drive

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device"
)

// MaxIOBytes bounds one read or write, whatever the target allows.
const MaxIOBytes = device.MaxIOBytes

// Span is a range of blocks.
type Span struct{ Block, Count int64 }

// Between returns the blocks from start up to end.
func Between(start, end int64) Span { return Span{start, max(end-start, 0)} }

// End is the first block after s.
func (s Span) End() int64 { return s.Block + s.Count }

// Within returns the part of s that lies in bounds, which may be empty.
func (s Span) Within(bounds Span) Span {
	return Between(max(s.Block, bounds.Block), min(s.End(), bounds.End()))
}

// Overlaps reports whether s and other have a block in common.
func (s Span) Overlaps(other Span) bool { return s.Within(other).Count > 0 }

// Holds reports whether inner is a part of s, and not empty.
func (s Span) Holds(inner Span) bool {
	return inner.Count > 0 && inner.Block >= s.Block && inner.Block <= s.End()-inner.Count
}

// Widened returns s with a margin on both sides.
func (s Span) Widened(margin int64) Span { return Span{s.Block - margin, s.Count + 2*margin} }

// Op is one operation: a Read, Write, Zero, Discard, Flush or Extents.
type Op struct {
	Span
	Kind  formats.Op
	Flags formats.Flags
	// Blank makes a Write carry zeros in place of a stamp.
	Blank bool
	// Data is the stamp of any other Write. Unless it is a repeated one, it gets the next number in place of its own.
	Data formats.Stamp
	// Pinned sends it on Path, modulo their number, and not on its client's.
	Pinned bool
	Path   int
	// Snapshot, counted from 1, is the one that a Read reads in place of the volume.
	Snapshot int
	// Detail is logged with the call.
	Detail *formats.Detail
	// Then begins the moment that the operation has returned.
	Then *action.Action
}

// MaxBlocks is the longest range that one operation of a kind may have, and 0
// if the target does not offer that kind.
func (e *Engine) MaxBlocks(kind formats.Op) int64 {
	limitBytes := e.config.Info.MaxIOBytes
	switch kind {
	case formats.Zero:
		limitBytes = e.config.Info.MaxZeroBytes
	case formats.Discard:
		limitBytes = e.config.Info.MaxDiscardBytes
	case formats.Extents:
		if !e.config.Info.Extents {
			return 0
		}
		return formats.MaxQueryBytes / e.config.BlockBytes
	default:
		return min(limitBytes, MaxIOBytes) / e.config.BlockBytes
	}
	// These carry no data, so they can be longer.
	return min(limitBytes, 4*MaxIOBytes) / e.config.BlockBytes
}

// OfferedFlags drops the flags that the target does not take on a kind of operation.
func (e *Engine) OfferedFlags(kind formats.Op, flags formats.Flags) formats.Flags {
	var offered formats.Flags
	if kind == formats.Write && e.config.Info.FUA || kind == formats.Zero && e.config.Info.ZeroFUA {
		offered |= formats.FUA
	}
	if kind == formats.Zero && !e.config.Info.ZeroAlwaysUnmaps {
		offered |= formats.NoUnmap
	}
	return flags & offered
}
