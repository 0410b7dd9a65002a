package diagnose

import (
	"slices"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

var header = formats.Header{
	Model: formats.ModelBlock, Device: formats.Device{BlockBytes: 4096}, Features: []formats.Feature{formats.FeatureActions, formats.FeatureSnapshots},
}

// A request lasts from one row to another. A write's stamp is its first row.
type request struct {
	op           formats.Op
	block, count uint64
	from, to     uint64
	saw          []formats.Run
	snapshot     uint16
	witness      bool
}

func held(stamp uint64, blocks uint32) formats.Run { return formats.Run{Value: stamp, Count: blocks} }

// diagnosed returns the finding on block whose witness is marked among the requests, which are in call order.
func diagnosed(t *testing.T, rule string, block uint64, requests ...request) result.Finding {
	t.Helper()
	var ops []formats.Operation
	for i, r := range requests {
		call := formats.Event{Phase: formats.Call, Op: r.op, Client: uint32(i), Block: r.block, Count: uint32(r.count), Snapshot: r.snapshot}
		if r.op == formats.Write {
			call.Value = r.from
		}
		ops = append(ops, formats.Operation{Call: call, Outcome: formats.Event{Phase: formats.OK, Seen: r.saw}, CallRow: r.from, OutcomeRow: r.to})
	}
	open := func() (formats.Reader, error) { return formats.NewEventReader(header, formats.Events(ops), true), nil }
	log, _ := open()
	logged, err := formats.Pair(log)
	if err != nil {
		t.Fatal(err)
	}
	findings := []result.Finding{{Rule: rule, Blocks: []uint64{block}}}
	for i, op := range logged {
		if saw, ok := contentAt(&op, block); ok {
			op.Outcome.Seen = []formats.Run{saw}
		}
		if op.Call.Count > 0 {
			op.Call.Block, op.Call.Count = block, 1
		}
		if requests[i].witness {
			findings[0].Witness = append(findings[0].Witness, op)
		}
	}
	if err := Attach(t.Context(), open, header.Device, findings); err != nil {
		t.Fatal(err)
	}
	return findings[0]
}

func TestDamageHasItsTrueExtent(t *testing.T) {
	for _, c := range []struct {
		rule  string
		block uint64
		saw   []formats.Run
		want  string
	}{
		{"lost", 20, []formats.Run{held(0, 16), held(1, 16)},
			"write #1 is missing from the first 64 KiB of its 128 KiB (64 KiB at 0x10000, aligned to 64 KiB); the same read found it in the rest"},
		{"lost", 19, []formats.Run{held(1, 3), held(0, 1), held(1, 2), held(0, 1), held(1, 25)},
			"8 KiB of the read's 128 KiB is wrong, in 2 stretches: all but 8 KiB of one range (16 KiB at 0x13000); the read found data #1 at 0x14000"},
		{"lost", 19, []formats.Run{held(1, 3), held(0, 1), held(1, 28)},
			"write #1 is missing from 4 KiB in the middle of its 128 KiB (4 KiB at 0x13000, which ends at a multiple of 16 KiB); the same read found it in the rest"},
		{"lost", 18, []formats.Run{held(1, 2), held(0, 14), held(1, 16)},
			"write #1 is missing from 56 KiB in the middle of its 128 KiB (56 KiB at 0x12000, which is an aligned 64 KiB less 8 KiB); the same read found it in the rest"},
		{"lost", 16, []formats.Run{held(0, 2)}, "write #1 is missing from the first 8 KiB of its 128 KiB; the read covered no more of it"},
		{"corrupt", 47, []formats.Run{held(1, 24), {Content: formats.Untouched, Count: 8}},
			"the last 32 KiB of the read's 128 KiB held its own unfilled buffer (32 KiB at 0x28000, aligned to 32 KiB)"},
		// Nothing proves that the write is missing.
		{"unstable", 16, []formats.Run{held(0, 32)}, "all of the read's 128 KiB held zeros"},
	} {
		read := request{op: formats.Read, block: 16, from: 3, to: 4, saw: c.saw, witness: true}
		for _, run := range c.saw {
			read.count += uint64(run.Count)
		}
		f := diagnosed(t, c.rule, c.block, request{op: formats.Write, block: 16, count: 32, from: 1, to: 2, witness: true}, read)
		if f.Damage != c.want || f.Requests[0].Call.Count != 32 || f.Witness[0].Call.Count != 1 {
			t.Errorf("got %q and a write of %d blocks, want %q", f.Damage, f.Requests[0].Call.Count, c.want)
		}
	}
}

func TestASnapshotDoesNotMissALaterWrite(t *testing.T) {
	f := diagnosed(t, "snapshot-lost", 16,
		request{op: formats.Write, block: 16, count: 2, from: 1, to: 2, witness: true},
		request{op: formats.Action, snapshot: 1, from: 3, to: 4, witness: true},
		request{op: formats.Write, block: 16, count: 4, from: 5, to: 6, witness: true},
		request{op: formats.Read, snapshot: 1, block: 16, count: 2, from: 7, to: 8, saw: []formats.Run{held(0, 2)}, witness: true})
	if want := "write #1 is missing from all of its 8 KiB"; f.Damage != want {
		t.Errorf("got %q, want %q", f.Damage, want)
	}
}

func TestSuspectsAreNearInPlaceAndTime(t *testing.T) {
	f := diagnosed(t, "lost", 16,
		request{op: formats.Zero, block: 17, count: 1, from: 1, to: 2}, // over before the write
		request{op: formats.Write, block: 16, count: 1, from: 10, to: 20, witness: true},
		request{op: formats.Zero, block: 17, count: 15, from: 11, to: 12},
		request{op: formats.Write, block: 1024, count: 1, from: 13, to: 14}, // in the race, but 4 MiB away
		request{op: formats.Write, block: 24, count: 1, from: 30, to: 31},
		request{op: formats.Write, block: 1 << 17, count: 1, from: 32, to: 33}, // far away
		request{op: formats.Zero, block: 16 + 1<<20, count: 1, from: 34, to: 35},
		request{op: formats.Read, block: 16, count: 1, from: 40, to: 41, saw: []formats.Run{held(0, 1)}, witness: true},
		request{op: formats.Zero, block: 17, count: 1, from: 50, to: 51}) // after the read
	var got []string
	for _, suspect := range f.Suspects {
		got = append(got, Reason(header.Device, f, &suspect))
	}
	want := []string{
		"in flight with write #10, just above the block",
		"between write #10 and the read, over the block if its offset is cut short",
		"between write #10 and the read, 28 KiB above the block",
	}
	if !slices.Equal(got, want) || f.Suspects[0].Call.Count != 15 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDamageIsWholeAroundASurvivorAndAcrossWrites(t *testing.T) {
	f := diagnosed(t, "lost", 16,
		request{op: formats.Write, block: 8, count: 16, from: 1, to: 4, witness: true},
		request{op: formats.Write, block: 18, count: 1, from: 2, to: 3},
		request{op: formats.Write, block: 24, count: 16, from: 5, to: 6},
		request{op: formats.Discard, block: 36, count: 4, from: 7, to: 8},
		request{op: formats.Read, block: 8, count: 32, from: 9, to: 10, witness: true,
			saw: []formats.Run{held(1, 8), held(0, 2), held(2, 1), held(0, 13), held(5, 4), held(0, 4)}})
	const want = "60 KiB of the read's 128 KiB is wrong, in 2 stretches: all but 4 KiB of one range (64 KiB at 0x10000, aligned to 64 KiB); the read found data #2 at 0x12000"
	if f.Damage != want || !slices.Equal(f.Damaged, []result.Range{{Block: 16, Count: 2}, {Block: 19, Count: 13}}) {
		t.Errorf("got %q in %v", f.Damage, f.Damaged)
	}
}

func TestMisdirectedDataNamesTheWriteThatItDestroyed(t *testing.T) {
	f := diagnosed(t, "misdirected", 16,
		request{op: formats.Write, block: 16, count: 1, from: 1, to: 2},
		request{op: formats.Write, block: 16, count: 2, from: 3, to: 4},
		request{op: formats.Read, block: 16, count: 1, from: 7, to: 8, witness: true, saw: []formats.Run{{Content: formats.Misplaced, Value: 5, Other: 1 << 30, Count: 1}}})
	if want := "that destroyed client 1's write #3 (8 KiB at 0x10000), the last write to the block"; f.Damage != want || len(f.Suspects) > 0 {
		t.Errorf("got %q, and %d suspects", f.Damage, len(f.Suspects))
	}
}

func TestADiscardThatSpillsFarIsSuspectedAndALostFlushHasNoSuspects(t *testing.T) {
	requests := []request{
		{op: formats.Write, block: 0, count: 2048, from: 1, to: 2, witness: true},
		{op: formats.Discard, block: 1024, count: 1, from: 3, to: 4},
		{op: formats.Read, block: 0, count: 1024, from: 5, to: 6, saw: []formats.Run{held(0, 1024)}, witness: true},
	}
	if f := diagnosed(t, "lost", 0, requests...); len(f.Suspects) != 1 || f.Suspects[0].Call.Op != formats.Discard {
		t.Errorf("got the suspects %+v", f.Suspects)
	}
	if f := diagnosed(t, "not-durable", 0, requests...); len(f.Suspects) > 0 {
		t.Errorf("got the suspects %+v", f.Suspects)
	}
}

func TestOfTwoReadsThatDisagreeTheLastIsDescribed(t *testing.T) {
	f := diagnosed(t, "unstable", 16,
		request{op: formats.Write, block: 16, count: 4, from: 1, to: 4, witness: true},
		request{op: formats.Write, block: 16, count: 4, from: 2, to: 3, witness: true},
		request{op: formats.Read, block: 16, count: 2, from: 5, to: 6, saw: []formats.Run{held(1, 2)}, witness: true},
		request{op: formats.Read, block: 16, count: 4, from: 7, to: 8, saw: []formats.Run{held(2, 4)}, witness: true})
	if want := "all of the read's 16 KiB held data #2"; f.Damage != want {
		t.Errorf("got %q, want %q", f.Damage, want)
	}
}
