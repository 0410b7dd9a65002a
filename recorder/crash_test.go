package recorder

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

// outage is one crash of a history.
type outage struct{ crash, recovery formats.Operation }

func (h history) outages() (all []outage) {
	for _, op := range h.ops {
		switch op.Call.Op {
		case formats.Crash:
			all = append(all, outage{crash: op})
		case formats.Recover:
			all[len(all)-1].recovery = op
		}
	}
	return all
}

func TestCrashesAreAimedFencedAndReadBack(t *testing.T) {
	for _, workload := range []string{"basic", "mixed"} {
		t.Run(workload, func(t *testing.T) {
			// With one worker, the row before a crash is what it was aimed at.
			h := recorded(t, Options{Target: "mem", Workload: workload, SizeBytes: 2 << 20, Ops: 1200, Crashes: 5, Workers: 1})
			var afterFlush, afterFUA int
			for _, o := range h.outages() {
				if before := h.ops[o.crash.Call.ID-1].Call; before.Op == formats.Flush {
					afterFlush++
				} else if before.Flags&formats.FUA != 0 {
					afterFUA++
				}
			}
			if afterFlush < 2 || afterFUA < 2 {
				t.Errorf("%d crashes follow a flush and %d a FUA write", afterFlush, afterFUA)
			}

			h = recorded(t, Options{Target: "mem", Workload: workload, SizeBytes: 2 << 20, Ops: 1200, Crashes: 5})
			if len(h.outages()) != 5 || h.header.Crashes != 5 || !h.header.Device.WriteCache {
				t.Fatalf("%d crashes under %+v", len(h.outages()), h.header)
			}
			for _, o := range h.outages() {
				if o.crash.Outcome.Flags != formats.Fenced || o.recovery.Outcome.Phase != formats.OK {
					t.Errorf("%+v", o)
				}
				wantCutOffInOrder(t, h, o)
			}
			wantReadBeforeOverwritten(t, h)
		})
	}
}

func wantCutOffInOrder(t *testing.T, h history, o outage) {
	t.Helper()
	for _, op := range h.ops[:o.recovery.Call.ID] {
		if op.OutcomeRow > o.crash.OutcomeRow &&
			(op.Outcome.Phase != formats.Unknown || op.Outcome.Flags != 0 || op.CallRow > o.crash.OutcomeRow || op.OutcomeRow > o.recovery.CallRow) {
			t.Errorf("%+v outlasts the crash %+v", op, o)
		}
	}
}

func wantReadBeforeOverwritten(t *testing.T, h history) {
	t.Helper()
	changed, atStake := map[uint64]bool{}, map[uint64]bool{}
	for _, op := range h.ops {
		switch {
		case op.Call.Op == formats.Recover:
			changed, atStake = map[uint64]bool{}, changed
		case changes(op) && len(atStake) > 0:
			t.Fatalf("%+v comes while %d blocks are still to be read back", op, len(atStake))
		}
		for block := op.Call.Block; block < endBlock(op.Call); block++ {
			if delete(atStake, block); changes(op) {
				changed[block] = true
			}
		}
	}
}

// crashingRAM is a Crasher.
type crashingRAM struct {
	ram
	crash, recovery func() error
}

func (c *crashingRAM) Crash() error   { return c.crash() }
func (c *crashingRAM) Recover() error { return c.recovery() }

func (c *crashingRAM) options() Options {
	return Options{Backend: c, SizeBytes: int64(len(c.data)), Ops: 400, Crashes: 1}
}

func succeed() error { return nil }

// Such a request may take effect after the recovery, as under ublk's REISSUE.
func TestARequestThatOutlastsACrashLeavesItUnfenced(t *testing.T) {
	t.Parallel()
	recovered := make(chan struct{})
	var held atomic.Bool
	backend := &crashingRAM{crash: succeed, recovery: func() error { close(recovered); return nil }}
	backend.data, backend.before = make([]byte, 1<<20), func(write bool, _ int64, _ int) error {
		if write && held.CompareAndSwap(false, true) {
			<-recovered
		}
		return nil
	}
	o := backend.options()
	o.Workload = "basic"
	h := recorded(t, o)
	if crash := h.outages()[0].crash.Outcome; crash.Phase != formats.OK || crash.Flags != 0 {
		t.Errorf("%+v", crash)
	}
	if !slices.ContainsFunc(h.ops, func(op formats.Operation) bool { return op.Outcome.Phase == formats.Unknown }) {
		t.Error("the request that was held is not unknown")
	}
	wantCutOffInOrder(t, h, h.outages()[0])
}

func TestASlowCrashStillFindsRequestsInFlight(t *testing.T) {
	var calls atomic.Int64
	backend := &crashingRAM{recovery: succeed, crash: func() error {
		for start := calls.Load(); calls.Load() < start+100; {
			time.Sleep(time.Millisecond)
		}
		return nil
	}}
	backend.data, backend.before = make([]byte, 1<<20), func(bool, int64, int) error { calls.Add(1); return nil }
	o := backend.options()
	o.Workload = "basic"
	if crash := recorded(t, o).outages()[0].crash; crash.OutcomeRow-crash.CallRow < 100 {
		t.Errorf("%+v", crash)
	}
}

func TestStoppingDuringACrashStillRecovers(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	recovered := false
	backend := &crashingRAM{crash: func() error { cancel(); return nil }, recovery: func() error { recovered = true; return nil }}
	backend.data = make([]byte, 1<<20)
	if err := Record(ctx, io.Discard, backend.options()); err != nil || !recovered {
		t.Error(err, recovered)
	}
}

func TestAFailedCrashOrRecoveryEndsTheRun(t *testing.T) {
	fail := func() error { return errors.New("no power") }
	for want, backend := range map[string]*crashingRAM{
		"the crash failed: no power":                {crash: fail, recovery: succeed},
		"did not come back after a crash: no power": {crash: succeed, recovery: fail},
	} {
		backend.data = make([]byte, 1<<20)
		wantAborted(t, backend.options(), want)
	}
}
