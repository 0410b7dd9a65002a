//go:build linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/stampede/stampede/recorder"
)

const shortOps = 100_000

// recorderCost is what one run took.
type recorderCost struct{ allocations, liveBytes, logBytes float64 }

// costs sets a short run beside one ten times as long, so that what is paid once cancels out.
func costs(ctx context.Context, target, log string) error {
	short, err := measureCost(ctx, target, log, shortOps)
	if err != nil {
		return err
	}
	long, err := measureCost(ctx, target, log, 10*shortOps)
	if err != nil {
		return err
	}
	fmt.Printf("  allocations: %.3f an operation (goal: none, only some for each batch of the log)\n", (long.allocations-short.allocations)/(9*shortOps))
	fmt.Printf("  peak live heap: %.1f MiB in %d operations, %.1f MiB in ten times as many (goal: flat)\n", short.liveBytes/(1<<20), shortOps, long.liveBytes/(1<<20))
	fmt.Printf("  log: %.1f bytes an operation (goal 16)\n", long.logBytes/(10*shortOps))
	return nil
}

func measureCost(ctx context.Context, target, log string, ops int64) (recorderCost, error) {
	stop, peak := make(chan struct{}), make(chan uint64)
	go func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for most := uint64(0); ; most = max(most, live[0].Value.Uint64()) {
			select {
			case <-stop:
				peak <- most
				return
			case <-time.After(100 * time.Millisecond):
				runtime.GC()
				metrics.Read(live)
			}
		}
	}()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	logBytes, err := recordOnly(ctx, log, recorder.Options{Target: target, Workload: "basic", Ops: ops})
	runtime.ReadMemStats(&after)
	close(stop)
	return recorderCost{float64(after.Mallocs - before.Mallocs), float64(<-peak), float64(logBytes)}, err
}
