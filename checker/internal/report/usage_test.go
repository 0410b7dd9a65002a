package report

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

func TestTouchedBlocksAreCountedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var u usage
		touched := map[uint64]bool{}
		for range rapid.IntRange(1, 40).Draw(t, "requests") {
			call := formats.Event{Op: formats.Write, Block: rapid.Uint64Range(0, 3000).Draw(t, "block"), Count: rapid.Uint32Range(1, 50).Draw(t, "count")}
			for i := range uint64(call.Count) {
				touched[call.Block+i] = true
			}
			if u.add(&call); rapid.Bool().Draw(t, "merge") {
				u.merge()
			}
		}
		left := u.touchedBlocks()
		for block := range touched {
			left[block>>u.regionShift]--
		}
		for region, n := range left {
			if n != 0 {
				t.Fatalf("region %d is off by %d blocks", region, int64(n))
			}
		}
	})
}

func TestAPassShowsOnlyWhatWasTouchedAndSent(t *testing.T) {
	r := result.Result{Verdict: result.Pass, Model: formats.ModelBlock, Header: formats.Header{
		Model: formats.ModelBlock, Device: formats.Device{BlockBytes: 4096, SizeBytes: 8 << 30},
		Features: []formats.Feature{formats.FeatureExtents},
		Settings: formats.Settings{MaxIOBytes: 32 << 20, MaxDiscardBytes: 1 << 30},
	}}
	// Every square gets the same 256 KiB written and read, and all of the device is looked up in the allocation map.
	var ops []formats.Operation
	for i := range uint64(3 * deviceRegions) {
		op := timed(0, []formats.Op{formats.Write, formats.Read, formats.Extents}[i%3], 1, 2*i, 2*i+1)
		if op.Call.Block, op.Call.Count = i/3*4096, 64; op.Call.Op == formats.Extents {
			op.Call.Count = 4096
		}
		if op.Call.Op != formats.Write {
			op.Call.Value, op.Outcome.Seen = 0, []formats.Run{{Count: op.Call.Count}}
		}
		ops = append(ops, op)
	}
	page := render(t, r, ops)
	for _, want := range []string{"touched 128 MiB of the device&#39;s 8 GiB (1.6%)", "the largest sent was 256 KiB; the target&#39;s limit is 32 MiB", "none was sent"} {
		if !strings.Contains(page, want) {
			t.Errorf("want %q in the page", want)
		}
	}
	if n := strings.Count(page, "--fill: 2%"); n != deviceRegions {
		t.Errorf("%d squares are filled to 2%%, want all", n)
	}
}
