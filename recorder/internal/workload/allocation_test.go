package workload

import (
	"runtime"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// nowhere is a device that does nothing, and a log that keeps nothing.
type nowhere struct{}

func (nowhere) Info() device.Info {
	return device.Info{MaxIOBytes: 1 << 30, MaxZeroBytes: 1 << 30, MaxDiscardBytes: 1 << 30, Flush: true, FUA: true, Extents: true}
}

func (nowhere) Do(int, device.Request) error { return nil }
func (nowhere) Write([]formats.Event) error  { return nil }
func (nowhere) Close() error                 { return nil }

func engineFor(t *testing.T, sizeBytes int64) *drive.Engine {
	return engineWith(t, sizeBytes, nowhere{}.Info())
}

func engineWith(t *testing.T, sizeBytes int64, info device.Info) *drive.Engine {
	log := journal.New(nowhere{}, time.Now())
	t.Cleanup(func() { _ = log.Close() })
	stamps := stamp.NewSource(1)
	return drive.New(t.Context(), drive.Config{
		Paths: []volume.Path{volume.Local(nowhere{}, stamps)}, Info: info, Journal: log, Stamps: stamps,
		BlockBytes: 512, Range: drive.Span{Count: sizeBytes / 512}, Workers: 16, IOTimeout: time.Minute,
	})
}

func TestNoAllocationForEachOperation(t *testing.T) {
	const ops = 10_000
	for name, play := range map[string]func(*drive.Engine, Schedule) error{"basic": Basic, "mixed": Mixed} {
		e := engineFor(t, 32<<10)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := play(e, Schedule{Seed: 1, Ops: ops})
		runtime.ReadMemStats(&after)
		// Workers, buffers and episodes are made once.
		if n := after.Mallocs - before.Mallocs; err != nil || n > ops/10 {
			t.Errorf("%s: %d allocations in %d operations, %v", name, n, ops, err)
		}
	}
}
