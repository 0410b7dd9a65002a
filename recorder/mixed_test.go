package recorder

import (
	"bytes"
	"fmt"
	"math/bits"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

func TestMixedStaysInsideItsRange(t *testing.T) {
	for _, c := range []struct{ sectorBytes, offsetBytes, lengthBytes int64 }{
		{512, 512, 512}, {512, 0, 1536}, {512, 7 * 512, 33 * 512}, {512, 1<<18 - 512, 1<<18 + 1024}, {4096, 4096, 4096}, {4096, 3 << 12, 77 << 12}, {64 << 10, 64 << 10, 5 << 16},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			backend := &ram{data: bytes.Repeat([]byte{0xa5}, 1<<20)}
			o := backend.options()
			o.SectorBytes, o.OffsetBytes, o.LengthBytes, o.Ops, o.Idle = c.sectorBytes, c.offsetBytes, c.lengthBytes, 300, 1
			h := recorded(t, o)
			outside := bytes.Count(backend.data[:c.offsetBytes], []byte{0xa5}) + bytes.Count(backend.data[c.offsetBytes+c.lengthBytes:], []byte{0xa5})
			if outside != len(backend.data)-int(c.lengthBytes) || h.count(is(formats.Write)) == 0 {
				t.Errorf("%d bytes outside are intact after %d writes", outside, h.count(is(formats.Write)))
			}
		})
	}
}

// Zeroes, discards and crashes have shapes of their own, so they get the odd ranges too.
func TestMixedFitsAnyDisk(t *testing.T) {
	for _, sizeBytes := range []int64{512, 1024, 5 * 512, 16 << 10, 33 << 10, 257 << 10} {
		h := recorded(t, Options{Target: "mem", SizeBytes: sizeBytes + 1536, OffsetBytes: 1536, Ops: 400, Crashes: 2})
		if got := h.count(is(formats.Recover)); got != 2 {
			t.Errorf("%d bytes: %d recoveries", sizeBytes, got)
		}
	}
}

func TestMixedCoversWhatItPromises(t *testing.T) {
	t.Parallel()
	const ops = 5000
	h := recorded(t, Options{Target: "mem", Workload: "mixed", WriteCache: true, OffsetBytes: 4<<30 - 4<<20, LengthBytes: 8 << 20, Ops: ops, Seed: 1})
	commands, seen := map[[2]uint8]bool{}, map[uint64]bool{}
	var sizes, crossed uint64
	for _, op := range h.ops {
		commands[[2]uint8{uint8(op.Call.Op), uint8(op.Call.Flags)}] = true
		for _, run := range op.Outcome.Seen {
			seen[run.Value] = true
		}
		if op.Call.Op == formats.Write {
			sizes |= 1 << (bits.Len32(op.Call.Count*512) - 1)
			crossed |= 1 << bits.Len64(op.Call.Block*512^(endBlock(op.Call)*512-1)) >> 1
		}
	}
	if len(commands) != 7 {
		t.Errorf("want read, write, FUA write, both write-zeroes, discard and flush; got %v", commands)
	}
	if want := uint64(4<<20 - 512); sizes&want != want {
		t.Errorf("the powers of two among the sizes of writes are %b", sizes)
	}
	if want := uint64(2<<20-4096) | 4<<30; crossed&want != want {
		t.Errorf("the boundaries that writes crossed are %b", crossed)
	}
	// Short writes inside a long one are sent again for as long as that takes, which the scheduler decides. So each range counts once.
	written, readBack := map[[2]uint64]bool{}, map[[2]uint64]bool{}
	for _, op := range h.ops {
		if place := [2]uint64{op.Call.Block, endBlock(op.Call)}; op.Call.Op == formats.Write {
			if written[place] = true; seen[op.Call.Value] {
				readBack[place] = true
			}
		}
	}
	if writes := h.count(is(formats.Write)); writes < ops*2/5 || len(readBack) < len(written)*7/10 {
		t.Errorf("%d of %d ranges were read back, of %d writes in %d operations", len(readBack), len(written), writes, ops)
	}
}

func TestTheSweepReadsAllThatWasTouchedAndItsNeighbours(t *testing.T) {
	const ops = 1000
	h := recorded(t, Options{Target: "mem", Workload: "mixed", SizeBytes: 4 << 20, Ops: ops})
	swept := map[uint64]bool{}
	for _, op := range h.ops[ops:] {
		for block := op.Call.Block; op.Call.Op == formats.Read && block < endBlock(op.Call); block++ {
			swept[block] = true
		}
	}
	for _, op := range h.ops[:ops] {
		for block := max(op.Call.Block, 1) - 1; changes(op) && block < min(endBlock(op.Call)+1, 8192); block++ {
			if !swept[block] {
				t.Fatalf("block %d was not swept", block)
			}
		}
	}
}

func TestAPauseLeavesTheTargetIdleAndEndsInABurst(t *testing.T) {
	t.Parallel()
	const idle = time.Second
	h := recorded(t, Options{Target: "mem", Workload: "mixed", SizeBytes: 2 << 20, Ops: 1000, Idle: idle, Seed: 1})
	before, after := history{ops: h.ops[:600]}, history{ops: h.ops[600:612]}
	if late := before.count(func(op formats.Operation) bool { return after.ops[0].Call.TimeNs-op.Outcome.TimeNs < int64(idle) }); late > 0 {
		t.Errorf("%d operations ended during the pause", late)
	}
	if writes := after.count(is(formats.Write)); writes < 4 {
		t.Errorf("the pause is followed by %d writes", writes)
	}
	for i, a := range after.ops {
		for _, b := range after.ops[:i] {
			if a.Call.Block < endBlock(b.Call) && b.Call.Block < endBlock(a.Call) {
				t.Errorf("in the burst, %+v could hide the damage to %+v", a.Call, b.Call)
			}
		}
	}
}

func TestMixedVisitsDeepQueuesUnlessWorkersAreGiven(t *testing.T) {
	t.Parallel()
	for workers, wantDeep := range map[int]bool{0: true, 16: false} {
		const ops = 8000
		h := recorded(t, Options{Target: "mem", Workload: "mixed", SizeBytes: 1 << 20, Ops: ops, Workers: workers})
		deep := h.count(func(op formats.Operation) bool { return op.Call.Client >= 16 })
		if deep > 0 != wantDeep || deep > ops/10 {
			t.Errorf("with %d workers, %d operations were sent by a client beyond the first 16", workers, deep)
		}
	}
}
