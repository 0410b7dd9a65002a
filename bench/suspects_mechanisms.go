//go:build linux

package main

import (
	"slices"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// A mechanism says which requests can have caused a finding, from knowing the bug.
type mechanism func(e evidence, op *formats.Operation) bool

// A bug is a fault of the built-in disk, or a real server.
type bug struct {
	name string
	// server runs in an empty folder, and listens on the socket "s".
	server     string
	chunkBytes uint64
	causedBy   mechanism
}

// bugs leaves out the faults whose cause is the lost write or the read itself, which the witness shows.
var bugs = []bug{
	{name: "zero-spill", chunkBytes: 4 << 10, causedBy: spills(formats.Zero)},
	{name: "zero-spill:chunk=64KiB", chunkBytes: 64 << 10, causedBy: spills(formats.Zero)},
	{name: "zero-spill:chunk=1MiB", chunkBytes: 1 << 20, causedBy: spills(formats.Zero)},
	{name: "discard-spill", chunkBytes: 64 << 10, causedBy: spills(formats.Discard)},
	{name: "discard-spill:chunk=1MiB", chunkBytes: 1 << 20, causedBy: spills(formats.Discard)},
	{name: "rmw-race", chunkBytes: 4 << 10, causedBy: races(formats.Write)},
	{name: "rmw-race:chunk=1MiB", chunkBytes: 1 << 20, causedBy: races(formats.Write)},
	{name: "rmw-bypass", chunkBytes: 64 << 10, causedBy: races(formats.Write)},
	{name: "alloc-race", chunkBytes: 64 << 10, causedBy: races(formats.Write)},
	{name: "copy-on-read", chunkBytes: 64 << 10, causedBy: races(formats.Read)},
	{name: "fill-race", chunkBytes: 4 << 10, causedBy: races(formats.Read)},
	{name: "unmap-race", chunkBytes: 64 << 10, causedBy: freesInUse},
	{name: "dirty-alloc", chunkBytes: 64 << 10, causedBy: allocates},
	{name: "shared-buffer", causedBy: sharesBuffer},
	{name: "offset-wrap", causedBy: wraps},
	{
		name: "qcow2", chunkBytes: 64 << 10, causedBy: freesInUse,
		server: `qemu-img create -q -f qcow2 d.img 8G && exec qemu-nbd -t -e 4 -k "$PWD/s" --discard=unmap -f qcow2 d.img`,
	},
	{
		name: "cow", chunkBytes: 64 << 10, causedBy: races(formats.Write, formats.Zero, formats.Discard),
		server: "truncate -s 1G d.img && exec nbdkit -f -U s --filter=cow file d.img",
	},
}

// evidence is a finding, with the chunk of the bug that made it.
type evidence struct {
	checker.Finding
	blockBytes, chunkBlocks uint64
	log                     []formats.Operation
}

func (e evidence) read() *formats.Operation { return &e.Witness[len(e.Witness)-1] }

func (e evidence) sharesChunk(op *formats.Operation, block uint64) bool {
	chunk := block / e.chunkBlocks
	return op.Call.Count > 0 && op.Call.Block/e.chunkBlocks <= chunk && chunk <= (op.Call.Block+uint64(op.Call.Count)-1)/e.chunkBlocks
}

// mayFollowWrites reports whether op can have come after the witness's writes, and before its read.
func (e evidence) mayFollowWrites(op *formats.Operation) bool {
	return op.CallRow < e.read().OutcomeRow && !slices.ContainsFunc(e.Witness, func(w formats.Operation) bool {
		return w.Call.Op != formats.Read && w.CallRow > op.OutcomeRow
	})
}

func covers(op *formats.Operation, block uint64) bool {
	return block-op.Call.Block < uint64(op.Call.Count)
}

func concurrent(a, b *formats.Operation) bool {
	return a.CallRow < b.OutcomeRow && b.CallRow < a.OutcomeRow
}

func spills(kind formats.Op) mechanism {
	return func(e evidence, op *formats.Operation) bool {
		return op.Call.Op == kind && e.sharesChunk(op, e.Blocks[0]) && !covers(op, e.Blocks[0]) && e.mayFollowWrites(op)
	}
}

// races accepts a request that met a write of the witness in one chunk.
func races(kinds ...formats.Op) mechanism {
	return func(e evidence, op *formats.Operation) bool {
		return slices.Contains(kinds, op.Call.Op) && slices.ContainsFunc(e.Witness, func(w formats.Operation) bool {
			return w.Call.Op != formats.Read && w.Call.ID != op.Call.ID && concurrent(&w, op) && e.sharesChunk(op, w.Call.Block)
		})
	}
}

// freesInUse accepts an unmap that met any write in a chunk of the witness. The
// damage may also show in a third chunk, which got the freed one, and then nothing fits.
func freesInUse(e evidence, op *formats.Operation) bool {
	if op.Call.Op != formats.Zero && op.Call.Op != formats.Discard || op.CallRow > e.read().OutcomeRow {
		return false
	}
	places := []uint64{e.Blocks[0]}
	if source, ok := e.source(); ok {
		places = append(places, source)
	}
	return slices.ContainsFunc(places, func(block uint64) bool {
		return e.sharesChunk(op, block) && slices.ContainsFunc(e.log, func(w formats.Operation) bool {
			return w.Call.Op == formats.Write && concurrent(&w, op) && e.sharesChunk(&w, block)
		})
	})
}

// source is the block whose data the read found.
func (e evidence) source() (block uint64, ok bool) {
	saw := e.read().Outcome.Seen
	if len(saw) == 0 || saw[0].Content != formats.Misplaced {
		return 0, false
	}
	return e.Blocks[0] + uint64(int64(saw[0].Other)/int64(e.blockBytes)), true
}

// allocates accepts the first write to the chunk, and any that may have overtaken it.
func allocates(e evidence, op *formats.Operation) bool {
	inChunk := func(w formats.Operation) bool { return w.Call.Op == formats.Write && e.sharesChunk(&w, e.Blocks[0]) }
	return inChunk(*op) && op.CallRow < e.log[slices.IndexFunc(e.log, inChunk)].OutcomeRow
}

func sharesBuffer(e evidence, op *formats.Operation) bool {
	source, ok := e.source()
	return ok && op.Call.Op == formats.Read && concurrent(op, e.read()) && covers(op, source)
}

func wraps(e evidence, op *formats.Operation) bool {
	period := 1 << 32 / e.blockBytes
	return op.Call.Op != formats.Read && !covers(op, e.Blocks[0]) && (e.Blocks[0]-op.Call.Block)%period < uint64(op.Call.Count) && e.mayFollowWrites(op)
}
