package workload

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// This plans a long run without sending it.
func TestALongRunKeepsFindingFreshSlotsWithinItsBound(t *testing.T) {
	const tenths, episodes = 10, 12_000
	e := engineFor(t, 8<<40)
	p := newPlanner(e, Schedule{Seed: 1})
	var ep episode
	var longest, aliased int64
	for tenth := range tenths {
		p.enter(&segment{depth: 16, snapshots: snapshotRange{first: 1}, from: float64(tenth) / tenths, to: float64(tenth+1) / tenths})
		before := p.layout.Touched.Bytes()
		for range episodes {
			p.write(&ep, p.anything)
			for _, op := range ep.ops {
				if !ep.unwatched {
					p.layout.Touched.Add(op.Span)
				}
				if op.Kind == formats.Write {
					longest = max(longest, op.Count*512)
				}
			}
			if len(ep.ops) == 4 && ep.ops[0].Block != ep.ops[1].Block && (ep.ops[0].Block-ep.ops[1].Block)*512%(1<<32) == 0 {
				aliased++
			}
		}
		if fresh := p.layout.Touched.Bytes() - before; fresh < 8<<20 {
			t.Errorf("tenth %d touched %d fresh bytes", tenth, fresh)
		}
	}
	if got := p.layout.Touched.Bytes(); got < layout.MaxTouchedBytes*9/10 || got > 1<<30 || longest != drive.MaxIOBytes || aliased == 0 {
		t.Errorf("%d bytes were touched, the longest write had %d, and %d episodes were on aliases", got, longest, aliased)
	}
}

func TestNoOperationFillsTheRunOfATargetWithTinyRequests(t *testing.T) {
	info := nowhere{}.Info()
	info.MaxDiscardBytes = 4096
	p := newPlanner(engineWith(t, 1<<30, info), Schedule{Seed: 1})
	p.enter(&segment{depth: 16, snapshots: snapshotRange{first: 1}, to: 1})
	var ep episode
	p.write(&ep, func() { p.add(formats.Discard, 0, drive.Span{Count: 1 << 16}) })
	if discards := slices.DeleteFunc(ep.ops, func(op drive.Op) bool { return op.Kind != formats.Discard }); len(discards) != maxPieces {
		t.Errorf("a discard of 32 MiB became %d requests", len(discards))
	}
}

func TestAShortRunPlansEveryCommand(t *testing.T) {
	e := engineFor(t, 64<<20)
	for seed := range uint64(300) {
		p := newPlanner(e, Schedule{Seed: seed})
		p.enter(&segment{depth: 16, snapshots: snapshotRange{first: 1}, to: 1})
		var ep episode
		kinds, fua := map[formats.Op]bool{}, false
		for ops := 0; ops < 3000; ops += len(ep.ops) {
			p.write(&ep, p.anything)
			for _, op := range ep.ops {
				kinds[op.Kind], fua = true, fua || op.Flags&formats.FUA != 0
			}
			if kinds[formats.Extents] && ops < 300 {
				t.Fatalf("seed %d asks about the map after %d requests", seed, ops)
			}
		}
		if !kinds[formats.Zero] || !kinds[formats.Discard] || !kinds[formats.Flush] || !fua {
			t.Errorf("seed %d planned %v, and FUA: %t", seed, kinds, fua)
		}
	}
}

func TestLongRunsPauseForLongerThanIdleTimers(t *testing.T) {
	for duration, want := range map[time.Duration]Schedule{
		0:                {},
		10 * time.Second: {Duration: 8900 * time.Millisecond, Pauses: 1, Pause: 1100 * time.Millisecond},
		time.Minute:      {Duration: 35 * time.Second, Pauses: 1, Pause: 25 * time.Second},
		time.Hour:        {Duration: time.Hour - 175*time.Second, Pauses: 7, Pause: 25 * time.Second},
	} {
		if got := (Schedule{Duration: duration}).Pausing(); !reflect.DeepEqual(got, want) {
			t.Errorf("%v: %+v", duration, got)
		}
	}
}
