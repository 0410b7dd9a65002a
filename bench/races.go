//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/stampede/stampede/spec"
)

func racesBenchmark(flags *flag.FlagSet) runner {
	const sizeBytes = 8 << 30
	round := flags.Duration("round", 3*time.Second, "the length of one of the three rounds")
	return func(ctx context.Context, dir string) (err error) {
		disk, err := newLoopDisk(sizeBytes)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, disk.Close()) }()
		fmt.Printf("Racing requests a second: medians of %d alternating runs of %v\n", rounds, *round)
		nbdkit := spec.Run{Target: uri, Duration: *round, Commands: spec.Commands{Server: fmt.Sprint("nbdkit -f -U s memory ", sizeBytes)}}
		if err := countRaces(ctx, dir, "nbdkit memory", nbdkit); err != nil {
			return err
		}
		return countRaces(ctx, dir, disk.Kind, spec.Run{Target: disk.Path, Duration: *round})
	}
}

func countRaces(ctx context.Context, dir, target string, run spec.Run) error {
	reads, writes := map[string][]float64{}, map[string][]float64{}
	workloads := []string{spec.Mixed, spec.Basic}
	for range rounds {
		for _, run.Workload = range workloads {
			r, err := recordPass(ctx, dir, run)
			if err != nil {
				return err
			}
			reads[run.Workload] = append(reads[run.Workload], figure(r, "racing_reads")/run.Duration.Seconds())
			writes[run.Workload] = append(writes[run.Workload], figure(r, "racing_writes")/run.Duration.Seconds())
		}
	}
	for _, workload := range workloads {
		fmt.Printf("  %-14s %-6s %7.0f reads, %7.0f writes\n", target, workload, median(reads[workload]), median(writes[workload]))
	}
	return nil
}
