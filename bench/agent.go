//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/spec"
)

func agentBenchmark(flags *flag.FlagSet) runner {
	round := flags.Duration("round", time.Second, "the length of one of the three rounds")
	return func(ctx context.Context, dir string) (err error) {
		disk, err := newLoopDisk(16 << 20)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, disk.Close()) }()
		agents, rates := []int{0, 1, 2, 16}, map[int][]float64{}
		for range rounds {
			for _, count := range agents {
				run := spec.Run{Target: disk.Path, Workload: spec.Basic, Workers: 64, Duration: *round}
				for i := range count {
					run.Via = append(run.Via, fmt.Sprint("env HOST=", i))
				}
				log := filepath.Join(dir, logName)
				if _, err := recordOnly(ctx, log, run); err != nil {
					return err
				}
				rates[count] = append(rates[count], float64(checker.Check(ctx, log, checker.Options{}).Ops)/round.Seconds())
			}
		}
		fmt.Printf("basic on %s with 64 in flight: medians of %d alternating rounds of %v\n", disk.Kind, rounds, *round)
		for _, count := range agents {
			fmt.Printf("  %2d agents: %7.0f operations/s, ratio %.2f (goal for one: 0.5)\n", count, median(rates[count]), median(rates[count])/median(rates[0]))
		}
		return nil
	}
}
