//go:build linux

package main

import (
	"context"
	"flag"
	"path/filepath"
	"time"
)

func memoryBenchmark(flags *flag.FlagSet) runner {
	long := flags.Duration("time", 100*time.Second, "the length of the longer run")
	return func(_ context.Context, dir string) error {
		var b checkerBench
		b.printf("The recorder on the built-in disk, with migrations, snapshots and crashes (goal: flat, under 1 GiB)")
		for _, length := range []time.Duration{*long / 10, *long} {
			b.printf("  for %-6v %v", length, b.measure(1, []string{
				"stampede-record", "-o", filepath.Join(dir, length.String()+".arrows.zst"), "--target", "mem", "--workload", "mixed",
				"--migrate", "--snapshots", "5", "--crashes", "10", "--duration", length.String(),
			})[0])
		}
		return b.err
	}
}
