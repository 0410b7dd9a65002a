package workload

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// Basic reads and writes single blocks at random, half and half, and ends with
// a read of every block. During a command or a snapshot, each block of the
// lower half is written once at most.
func Basic(e *drive.Engine, s Schedule) error {
	return s.run(e, &basic{engine: e, seed: s.Seed, depth: s.depth(e), promises: s.interrupts() || s.snapshots() > 0})
}

// With promises, one write in promiseEvery is made durable by a flush, and another by FUA.
const promiseEvery = 8

type basic struct {
	engine   *drive.Engine
	seed     uint64
	depth    int
	promises bool
	sent     atomic.Uint64
	// writtenOnce counts the blocks of the lower half that this action has had.
	writtenOnce atomic.Int64
}

func (b *basic) play(s *segment) error {
	var aimed atomic.Bool
	b.writtenOnce.Store(0)
	return b.engine.Independent(s.depth, func(worker int) {
		for more := true; more; {
			left := s.take()
			// An action under load begins once the queue is full, and any other when the segment is used up.
			due := s.interrupts() && !left || s.underLoad() && s.sent.Load() > int64(s.depth)
			switch {
			case due && !aimed.Swap(true):
				more = b.beginAction(worker, s)
			case left || s.interrupts():
				more = b.send(worker, s)
			default:
				return
			}
		}
	})
}

// next returns the next operation. Outside of actions it depends only on the
// seed and its number. Of each two, one is a read and one a write.
func (b *basic) next(s *segment) (op drive.Op, dice uint64) {
	n := b.sent.Add(1) - 1
	var random rand.PCG
	random.Seed(b.seed, n/2)
	dice = random.Uint64()
	if n%2 == 1 {
		random.Uint64()
	}
	all := b.engine.Range()
	op = drive.Op{Kind: formats.Read, Span: drive.Span{Block: all.Block + int64(random.Uint64()%uint64(all.Count)), Count: 1}}
	op.Pinned, op.Path = true, int(random.Uint64()%uint64(b.engine.Paths()))
	if (dice^n)%2 == 0 {
		if op.Kind = formats.Write; s.underLoad() {
			op.Block = b.duringAction(s, op.Block)
		}
	}
	return op, dice / 2
}

// duringAction moves a write to the next block of the lower half if one is due, and otherwise to the upper half.
func (b *basic) duringAction(s *segment, block int64) int64 {
	all := b.engine.Range()
	half, next := all.Count/2, b.writtenOnce.Load()
	due := int64(layout.NewPace(s.lastRequests).Share(s.sent.Load()) * float64(half))
	if next < half && next <= due && b.writtenOnce.CompareAndSwap(next, max(next, min(due, half-1))+1) {
		return all.Block + max(next, min(due, half-1))
	}
	return all.Block + half + (block-all.Block)%(all.Count-half)
}

func (b *basic) send(worker int, s *segment) bool {
	op, dice := b.next(s)
	if b.promises && op.Kind == formats.Write {
		switch dice % promiseEvery {
		case 0:
			op.Flags = b.engine.OfferedFlags(op.Kind, formats.FUA)
		case 1:
			if b.engine.Info().Flush {
				return b.engine.Do(worker, op) && b.engine.Do(worker, flushAfter(op))
			}
		}
	}
	return b.engine.Do(worker, op)
}

func flushAfter(write drive.Op) drive.Op {
	return drive.Op{Kind: formats.Flush, Pinned: true, Path: write.Path}
}

func (b *basic) beginAction(worker int, s *segment) bool {
	op, _ := b.next(s)
	if op.Kind != formats.Write && s.underLoad() {
		op.Block = b.duringAction(s, op.Block)
	}
	op.Kind = formats.Write
	if s.aim.fua() {
		op.Flags = b.engine.OfferedFlags(op.Kind, formats.FUA)
	}
	if s.aim.promised() && s.action.Kind != formats.ActionCommand && op.Flags == 0 && b.engine.Info().Flush {
		b.engine.Do(worker, op)
		op = flushAfter(op)
	}
	op.Then = s.action
	return s.do(worker, op)
}

// readBack reads every block, and on every path.
func (b *basic) readBack(_ scope, snapshot int) error {
	all, paths := b.engine.Range(), int64(b.engine.Paths())
	if snapshot > 0 {
		paths = 1
	}
	return sendAll(b.engine, b.depth, all.Count*paths, func(i int64) drive.Op {
		block := drive.Span{Block: all.Block + i/paths, Count: 1}
		return drive.Op{Kind: formats.Read, Span: block, Snapshot: snapshot, Pinned: true, Path: int(i % paths)}
	})
}
