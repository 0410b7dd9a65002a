// Package contract holds the rules of docs/contracts.md, one file to a section.
//
// A Block takes the events of one block in the order of the log, and a Volume
// those that concern all blocks: flushes, crashes and actions. Each keeps only
// what a later read can depend on. Times are rows of the log.
//
//	read.go        regular, rule 1: a read returns a write that is not superseded
//	rest.go        regular, rule 2: reads at rest agree
//	relaxed.go     where the relaxed contract waives that
//	initial.go     first content, and a base image
//	anonymous.go   data that names no write
//	write.go       discards and unknown writes
//	durability.go  across a crash, or a restart
//	snapshot.go    a snapshot is one instant
//	unreadable.go  data that never reads is lost
//
// A linearizable log meets these rules too, so they name the findings under
// every contract. To add one, write a readRule and its Breach in a new file,
// and list it in readRules. Scanning and witnesses need no change.
package contract

import (
	"math"

	"github.com/stampede/stampede/formats"
)

// readRules are tried in order on each successful read that no discard excuses.
var readRules = [...]readRule{
	(*Block).returnsACandidate,
	(*Block).agreesAtRest,
}

// readRule returns nil for a read that it allows. It may name the part of the block at fault in r.Piece.
type readRule func(b *Block, v *Volume, r *Read) *Breach

// First content is a write that returns at initialRow, and a log's first event is at FirstRow.
const (
	initialRow = 1
	FirstRow   = 2
	Never      = math.MaxInt64
)

// Settings say what a log is held to.
type Settings struct {
	Header formats.Header
	// Atomic is the linearizable contract, under which nothing tears and an unknown write stays open.
	Atomic bool
	// Relaxed lets reads disagree where a mirror's copies may.
	Relaxed       bool
	AllowUnstable bool
	AllowUnzeroed bool
}

// Recorded reports whether the log is a recorder's, whose values are stamps: unique
// unless they are Repeated, and not on the device before the run unless they are anonymous.
func (s *Settings) Recorded() bool { return s.Header.RunID != "" }

// Used reports whether first content is anything but plain zeros.
func (s *Settings) Used() bool { return s.Header.Device.Used || s.AllowUnzeroed }

// Event is what the rules need of a formats.Event.
type Event struct {
	Row int64
	ID  uint64
	// Value is a write's on its call. On the failure of a retry it counts the
	// calls up to and including the last read that had succeeded when the retry was called.
	Value          uint64
	Path, Snapshot uint16
	Op             formats.Op
	Phase          formats.Phase
	// Flags has Retry on the outcome of a retry too.
	Flags formats.Flags
}

// Changes reports whether op alters the blocks of its range.
func Changes(op formats.Op) bool {
	return op == formats.Write || op == formats.Zero || op == formats.Discard
}

// Observes reports whether op says what the blocks of its range hold.
func Observes(op formats.Op) bool { return op == formats.Read || op == formats.Extents }

// Mark is an acknowledged write, known by its call. The zero Mark is none.
type Mark struct {
	Call int64
	ID   uint64
}

// Basis is the operations on which the rules relied for a block at some moment.
type Basis struct {
	// Floor is the acknowledged write that was called last, and Durable the same among durable writes.
	Floor, Durable Mark
	// Initial fixed the first content, Rest is the last read at rest, and Fixer fixed what survived a crash.
	Initial, Rest, Fixer Observation
	// Written says that a write or discard of the block had been called.
	Written bool
}

// Violation is one block of one read that broke a rule.
type Violation struct {
	Breach *Breach
	// Piece is the part of the block at fault.
	Piece formats.Run
	Basis
	// Cites lists any further operations without which it would be none.
	Cites []uint64
}
