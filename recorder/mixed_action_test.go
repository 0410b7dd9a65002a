package recorder

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

// busyRAM has an action that lasts for so many requests, whatever the machine's speed.
type busyRAM struct {
	*ram
	requests chan struct{}
}

func (b busyRAM) Act(ctx context.Context) error {
	for range 300 {
		select {
		case <-b.requests:
		case <-ctx.Done():
		}
	}
	return nil
}

func TestWritesMadeOnceDuringAnActionAreReadBack(t *testing.T) {
	t.Parallel()
	for _, workload := range []string{"mixed", "basic"} {
		b := busyRAM{&ram{data: make([]byte, 16<<20)}, make(chan struct{}, 1)}
		b.before = func(bool, int64, int) error {
			select {
			case b.requests <- struct{}{}:
			default:
			}
			return nil
		}
		// The run has to wait for the action, which outlasts its operations.
		h := recorded(t, Options{Backend: b, SizeBytes: 16 << 20, Workload: workload, Act: true, Ops: 100})
		at := slices.IndexFunc(h.ops, is(formats.Action))
		if at < 0 || h.ops[at].Outcome.Phase != formats.OK {
			t.Fatalf("%s: no action ran to its end", workload)
		}
		acted, seenAfter, writes := h.ops[at], map[uint64]bool{}, map[uint64]int{}
		during := func(op formats.Operation) bool {
			return changes(op) && op.Call.TimeNs >= acted.Call.TimeNs && op.Call.TimeNs <= acted.Outcome.TimeNs
		}
		for _, op := range h.ops {
			for block := op.Call.Block; during(op) && block < endBlock(op.Call); block++ {
				writes[block]++
			}
			for _, run := range op.Outcome.Seen {
				seenAfter[run.Value] = seenAfter[run.Value] || op.Call.TimeNs > acted.Outcome.TimeNs
			}
		}
		once := h.count(func(op formats.Operation) bool {
			return during(op) && op.Call.Value != 0 && writes[op.Call.Block] == 1 && seenAfter[op.Call.Value]
		})
		if once < 4 {
			t.Errorf("%s: of %d changes during the action, %d were made once and read back", workload, h.count(during), once)
		}
	}
}

func TestEachSnapshotIsReadEarlyAndLateButNotAfterACrash(t *testing.T) {
	t.Parallel()
	for _, workload := range []string{"mixed", "basic"} {
		h := recorded(t, Options{Target: "mem", Workload: workload, SizeBytes: 2 << 20, Snapshots: 2, Crashes: 1, Ops: 1500})
		// The changes between a block's first read in a snapshot and its last.
		changed, readAfter, overwritten := map[uint64]int{}, map[[2]uint64]int{}, map[uint16]int{}
		var taken, lost uint16
		for _, op := range h.ops {
			switch call := op.Call; {
			case call.Op == formats.Action:
				taken = call.Snapshot
			case call.Op == formats.Recover:
				lost = taken
			case changes(op):
				changed[call.Block]++
			case call.Snapshot > 0 && call.Snapshot <= lost:
				t.Fatalf("%s: snapshot %d was read after a crash", workload, call.Snapshot)
			case call.Snapshot > 0:
				for block := call.Block; block < endBlock(call); block++ {
					key := [2]uint64{uint64(call.Snapshot), block}
					if before, read := readAfter[key]; read && before < changed[block] {
						overwritten[call.Snapshot]++
					}
					readAfter[key] = changed[block]
				}
			}
		}
		if overwritten[1] < 10 || overwritten[2] < 10 {
			t.Errorf("%s: the blocks of each snapshot that were read before and after an overwrite are %v", workload, overwritten)
		}
	}
}

func TestAllOfASmallBaseIsRead(t *testing.T) {
	t.Parallel()
	const baseBytes = 3<<20 + 4096
	base := filepath.Join(t.TempDir(), "base")
	if err := os.WriteFile(base, slices.Repeat([]byte{7}, baseBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	h := recorded(t, Options{Target: "mem", Base: base, SizeBytes: 1 << 30, Ops: 100})
	read := map[uint64]bool{}
	for _, op := range h.ops {
		for block := op.Call.Block; op.Call.Op == formats.Read && block < min(endBlock(op.Call), baseBytes/512); block++ {
			read[block] = true
		}
	}
	if len(read) != baseBytes/512 {
		t.Errorf("%d of its %d blocks were read", len(read), baseBytes/512)
	}
}
