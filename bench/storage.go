//go:build linux

package main

// The benchmark fails if a bug was caught in fewer than 19 runs of 20, if a correct
// server did not pass, or if nbdkit kept less than a third of its rate.

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/spec"
)

func storageBenchmark(flags *flag.FlagSet) runner {
	faults := flags.String("faults", "", "storage faults in place of each server's own")
	runs := flags.Int("runs", 0, "runs for each server (default 20 with a bug, and 50 without)")
	return func(ctx context.Context, dir string) (missed error) {
		all := servers
		if flags.NArg() > 0 {
			all = slices.Concat(servers, examined)
		}
		all, err := chosen(all, flags.Args(), func(s server) string { return s.name })
		if err != nil {
			return err
		}
		if _, err := output("go", "build", "-o", dir, "./recorder/internal/storage/testserver"); err != nil {
			return err
		}
		if err := addToPath(dir); err != nil {
			return err
		}
		for _, s := range all {
			want, count := checker.Pass, cmp.Or(*runs, 50)
			if s.buggy {
				want, count = checker.Violation, cmp.Or(*runs, 20)
			}
			verdicts, err := countVerdicts(ctx, dir, s.run(cmp.Or(*faults, s.faults)), count, want)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			fmt.Printf("%-18s %2d violation, %2d pass, %2d inconclusive\n", s.name, verdicts[checker.Violation], verdicts[checker.Pass], verdicts[checker.Inconclusive])
			if verdicts[want] < count && (!s.buggy || 20*verdicts[want] < 19*count) {
				missed = errors.Join(missed, fmt.Errorf("%s: %s in only %d of %d runs", s.name, want, verdicts[want], count))
			}
		}
		return missed
	}
}

func (s server) run(faults string) spec.Run {
	run := spec.Run{Target: strings.Replace(uri, "?", s.export+"?", 1), Crashes: 10, Duration: 4 * time.Second}
	run.ResetCommand, run.Server, run.Storage = "set -e; mkdir data\n"+s.prepare, s.command, "data"
	if faults != usual {
		run.StorageFaults = strings.Split(faults, ",")
	}
	return run
}

// countVerdicts keeps the folder of a run that does not get the verdict wanted.
func countVerdicts(ctx context.Context, parent string, run spec.Run, count int, want checker.Verdict) (map[checker.Verdict]int, error) {
	verdicts := map[checker.Verdict]int{}
	for range count {
		dir, err := os.MkdirTemp(parent, "")
		if err != nil {
			return nil, err
		}
		r, err := record(ctx, dir, run)
		if err == nil && r.Verdict == want {
			err = os.RemoveAll(dir)
		}
		if err != nil {
			return nil, err
		}
		verdicts[r.Verdict]++
	}
	return verdicts, nil
}

// storageSpeedBenchmark takes turns between the two, so that a busy machine slows both.
func storageSpeedBenchmark(flags *flag.FlagSet) runner {
	faults := flags.String("faults", "power", "the storage faults")
	round := flags.Duration("round", 3*time.Second, "the length of one of the three rounds")
	return func(ctx context.Context, dir string) error {
		covered := server{prepare: rawImage, command: nbdkitFile}.run(*faults)
		covered.Crashes, covered.Duration = 1, *round
		bare := covered
		bare.Storage, bare.StorageFaults = "", nil
		var ratios []float64
		for range rounds {
			without, err := recordPass(ctx, dir, bare)
			if err != nil {
				return err
			}
			with, err := recordPass(ctx, dir, covered)
			if err != nil {
				return err
			}
			fmt.Printf("operations in %v: %d on the bare folder, %d under --storage\n", *round, without.Ops, with.Ops)
			ratios = append(ratios, float64(with.Ops)/float64(without.Ops))
		}
		fmt.Printf("median ratio %.2f\n", median(ratios))
		if median(ratios) < 1.0/3 {
			return errors.New("nbdkit kept less than a third of its rate")
		}
		return nil
	}
}
