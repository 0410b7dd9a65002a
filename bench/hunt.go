//go:build linux

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/stampede/stampede/hunt"
	"github.com/stampede/stampede/spec/plan"
)

func huntBenchmark(flags *flag.FlagSet) runner {
	name := flags.String("plan", "nbdkit/filters", "the plan to hunt in")
	length := flags.Duration("time", time.Minute, "the length of the hunt")
	return func(ctx context.Context, dir string) error {
		p, err := plan.Load(*name)
		if err != nil {
			return err
		}
		program, err := exec.LookPath("stampede")
		if err != nil {
			return err
		}
		began := time.Now()
		report, err := hunt.Run(ctx, hunt.Options{Program: program, Plans: []*plan.Plan{p}, Time: *length, Jobs: 1, Dir: dir, Notices: os.Stderr})
		if err != nil {
			return err
		}
		whole, tried := time.Since(began).Seconds(), report.Tried[p.Name]
		fmt.Printf("A hunt in %s made %d runs and listed %d bugs in %.0f s\n", p.Name, tried.Runs, len(report.Bugs), whole)
		fmt.Printf("  runs %.1f%%, reductions and their replays %.1f%%, all else %.1f%% (goal: under 10%%)\n",
			100*tried.RunSeconds/whole, 100*tried.ReduceSeconds/whole, 100*(1-tried.Seconds()/whole))
		return nil
	}
}
