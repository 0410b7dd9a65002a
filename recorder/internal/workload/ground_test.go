package workload

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

func TestFreshGroundIsColdForEveryChunkSize(t *testing.T) {
	const sizeBytes = 1 << 30
	for chunkBytes := int64(cellBytes); chunkBytes <= 64<<20; chunkBytes *= 4 {
		g := newGround(engineFor(t, sizeBytes), rand.New(rand.NewPCG(uint64(chunkBytes), 0)), false)
		warm := map[int64]bool{}
		for range (sizeBytes - arenaBytes - max(townBytes, chunkBytes)) / chunkBytes {
			cell, ok := g.fresh(1)
			if chunk := cell.Block * 512 / chunkBytes; !ok || warm[chunk] {
				t.Fatalf("with chunks of %d bytes, cell %d is not cold", chunkBytes, len(warm))
			} else {
				warm[chunk] = true
			}
		}
	}
}

// This plans a long run without sending it.
func TestALongRunKeepsFindingFreshGroundWithinItsBound(t *testing.T) {
	const tenths, episodes = 10, 12_000
	e := engineFor(t, 8<<40)
	p := newPlanner(e, Schedule{Seed: 1})
	var ep episode
	var longest, aliased int64
	for tenth := range tenths {
		p.enter(&segment{from: float64(tenth) / tenths, to: float64(tenth+1) / tenths})
		before := len(p.ground.visited)
		for range episodes {
			p.write(&ep, p.anything)
			for _, op := range ep.ops {
				p.ground.touched.add(op.Span)
				if op.Kind == formats.Write {
					longest = max(longest, op.Count*512)
				}
			}
			if len(ep.ops) == 4 && ep.ops[0].Block != ep.ops[1].Block && (ep.ops[0].Block-ep.ops[1].Block)*512%(1<<32) == 0 {
				aliased++
			}
		}
		if fresh := len(p.ground.visited) - before; fresh < 500 {
			t.Errorf("tenth %d had %d fresh cells", tenth, fresh)
		}
	}
	if got := p.ground.touched.bytes(); got < touchedBytes*9/10 || got > 1<<30 || longest != drive.MaxIOBytes || aliased == 0 {
		t.Errorf("%d bytes were touched, the longest write had %d, and %d episodes were on aliases", got, longest, aliased)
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
