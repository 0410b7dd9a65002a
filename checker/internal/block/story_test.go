package block

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats"
)

// action is one operation of a made-up history. Equal times are concurrent.
type action struct {
	op             formats.Op
	block, count   uint64
	value          uint64
	path, snapshot uint16
	kind           formats.ActionKind
	call, ret      int
	// outcome is 0 if the log holds none.
	outcome formats.Phase
	flags   formats.Flags
	// saw holds what a read found in each of its blocks.
	saw []content
}

// content is the pieces of one block.
type content []formats.Run

func stamped(value uint64) content { return content{{Value: value}} }

var (
	strayBytes = formats.Run{Content: formats.Garbage, Value: 66, Other: 3}
	baseData   = formats.Run{Content: formats.Base, Value: 1}
	baseZeros  = formats.Run{Content: formats.Base}
)

// mix is a block made of two others. A part has no hash, and is never known to be the base's.
func mix(a, b content) content {
	var parts content
	for _, piece := range slices.Concat(a, b) {
		switch piece.Content {
		case formats.Base:
			piece = pickByValue(piece.Value, formats.Run{}, formats.Run{Content: formats.Garbage})
		case formats.Garbage, formats.OtherRun:
			piece.Value = 0
		default:
		}
		if !slices.Contains(parts, piece) {
			parts = append(parts, piece)
		}
	}
	// Without anything of this run, a recorder could not tell that it is a mix.
	if len(parts) < 2 || !slices.ContainsFunc(parts, func(p formats.Run) bool { return p.Value != 0 || p.Content == formats.Untouched }) {
		return a
	}
	return parts
}

func pickByValue[T any](value uint64, choices ...T) T { return choices[value%uint64(len(choices))] }

// head is the Run that stands for the whole block.
func (c content) head() formats.Run {
	if len(c) == 1 {
		return c[0]
	}
	head := formats.Run{Content: formats.Mixed}
	for _, piece := range c {
		head.Value = head.Value*1009 + piece.Value*8 + uint64(piece.Content) + piece.Other + 1
	}
	return head
}

// plain has zeros where the log has a base image's zeros, and likewise anonymous data.
func (c content) plain() content {
	if c[0].Content == formats.Base && c[0] != baseData {
		return stamped(c[0].Value)
	}
	return c
}

func (a *action) String() string {
	names := []string{"first", "read", "write", "zero", "discard", "flush", "crash", "recover", 13: "action", "reopen", "extents"}
	return fmt.Sprintf("%d-%d %s %s block %d+%d value %d path %d snapshot %d: %s flags %b saw %v",
		a.call, a.ret, names[a.op], a.kind, a.block, a.count, a.value, a.path, a.snapshot, []string{"open", 2: "ok", "fail", "unknown"}[a.outcome], a.flags, a.saw)
}

func (a *action) covers(block uint64) bool { return block-a.block < a.count }

func (a *action) changes() bool {
	return a.op == formats.Write || a.op == formats.Zero || a.op == formats.Discard
}

// story is a made-up history.
type story struct {
	header  formats.Header
	actions []*action
	blocks  []uint64
	// first holds what each block began with, and last what it ended with.
	first map[uint64]formats.Run
	last  map[uint64]content
}

func (s story) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "run %q, %v %s, %+v\n", s.header.RunID, s.header.Features, s.header.SnapshotHolds, s.header.Device)
	for _, a := range s.actions[:min(len(s.actions), 100)] {
		fmt.Fprintf(&b, "%v\n", a)
	}
	return b.String()
}

func (s story) events() []formats.Event {
	const onCall = formats.FUA | formats.Retry
	ops := make([]formats.Operation, len(s.actions))
	for i, a := range s.actions {
		call := formats.Event{
			Phase: formats.Call, Op: a.op, Block: a.block, Count: uint32(a.count), Value: a.value, Path: a.path, Snapshot: a.snapshot,
			Flags: a.flags & onCall, TimeNs: int64(a.call), Client: uint32(i % 8),
		}
		if a.kind != "" {
			call.Detail = &formats.Detail{Key: string(a.kind)}
		}
		outcome := formats.Event{Phase: a.outcome, Flags: a.flags &^ onCall, TimeNs: int64(a.ret)}
		for j, saw := range a.saw {
			if len(saw) == 1 && j > 0 && slices.Equal(saw, a.saw[j-1]) {
				outcome.Seen[len(outcome.Seen)-1].Count++
				continue
			}
			head := saw.head()
			head.Count = 1
			if outcome.Seen = append(outcome.Seen, head); len(saw) > 1 {
				outcome.Seen = append(outcome.Seen, saw...)
			}
		}
		ops[i] = formats.Operation{Call: call, Outcome: outcome, CallRow: uint64(2 * a.call), OutcomeRow: uint64(2*a.ret + 1)}
	}
	return formats.Events(ops)
}

// logged is content as a recorder would log it in a block.
func (s story) logged(block uint64, c content) content {
	if first, ours := s.first[block]; (first == baseZeros || !ours && s.header.Has(formats.FeatureBase)) && slices.Equal(c, stamped(0)) {
		return content{baseZeros}
	} else if first.Content == formats.Base && isAnonymous(first) && slices.Equal(c, stamped(first.Value)) {
		return content{first}
	}
	return c
}

// spoil changes what some read saw in one block, which may still be legal. It is
// mostly something written near that time, and if exotic may be anything that a recorder can log.
func (s story) spoil(rng *rand.Rand, exotic bool) {
	var reads []int
	for i, a := range s.actions {
		if len(a.saw) > 0 {
			reads = append(reads, i)
		}
		if len(a.saw) > 0 && a.snapshot != 0 {
			reads = append(reads, i, i, i)
		}
	}
	if len(reads) == 0 {
		return
	}
	at := reads[rng.IntN(len(reads))]
	read := s.actions[at]
	i := rng.Uint64N(read.count)
	block, was := read.block+i, read.saw[i]
	if read.snapshot != 0 {
		at = slices.IndexFunc(s.actions, func(a *action) bool { return a.snapshot == read.snapshot }) + 4
	}
	choices := []content{{s.first[block]}}
	for _, a := range s.actions[max(at-12, 0):min(at+4, len(s.actions))] {
		if a.op == formats.Write && a.covers(block) && stamped(a.value)[0] != was[0] {
			choices = append(choices, stamped(s.valueIn(a.value, block)))
		}
	}
	now := choices[len(choices)-1-min(rng.IntN(len(choices)), rng.IntN(len(choices)))]
	if exotic && rng.IntN(2) == 0 {
		now = content{pick(rng, formats.Run{}, formats.Run{}, s.first[block], s.first[block], strayBytes, strayBytes, strayBytes,
			formats.Run{Content: formats.Garbage, Value: 77}, formats.Run{Content: formats.OtherRun, Value: 88},
			formats.Run{Content: formats.Untouched}, formats.Run{Content: formats.Misplaced, Value: 1, Other: 4096}, formats.Run{Value: 1 + rng.Uint64N(9)})}
	}
	switch {
	case read.op == formats.Extents:
		now = s.logged(block, stamped(0))
	case exotic && s.header.Has(formats.FeaturePatterns) && rng.IntN(6) == 0:
		now = s.logged(block, stamped(s.valueIn(pick(rng, repeated...), block)))
	case exotic && s.header.RunID != "" && !isAnonymous(was[0]) && !isAnonymous(now[0]) && rng.IntN(3) == 0:
		now = s.logged(block, mix(was, now))
	default:
		now = s.logged(block, now)
	}
	read.saw[i] = now
}
