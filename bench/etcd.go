//go:build linux

package main

// Stampede's time is all of checker.Check: reading the file, deciding, and for a violation shrinking,
// confirming and drawing the witness. Porcupine's is only its search of a history that is in memory.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker"
)

func etcdBenchmark(flags *flag.FlagSet) runner {
	rounds := flags.Int("rounds", 5, "times to check each set; the median counts")
	return func(ctx context.Context, _ string) error { return besidePorcupine(ctx, max(*rounds, 1)) }
}

func besidePorcupine(ctx context.Context, rounds int) error {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/anishathalye/porcupine").Output()
	if err != nil {
		return fmt.Errorf("finding porcupine's module; run this inside the repository: %w", err)
	}
	fmt.Printf("%-5s %6s %11s %10s %10s %8s\n", "set", "files", "violations", "stampede", "porcupine", "speed")
	for _, set := range []struct{ name, pattern string }{{"etcd", "jepsen/*.log"}, {"kv", "kv/*.txt"}} {
		histories, err := loadAll(filepath.Join(strings.TrimSpace(string(module)), "test_data", set.pattern))
		if err != nil {
			return err
		}
		var ours, theirs []float64
		var got, want []checker.Verdict
		for range rounds {
			got = timed(&ours, histories, func(h history) checker.Verdict { return checker.Check(ctx, h.path, checker.Options{}).Verdict })
			want = timed(&theirs, histories, history.plainVerdict)
			if !slices.Equal(got, want) {
				return fmt.Errorf("the verdicts on the %s set differ:\n%v\n%v", set.name, got, want)
			}
		}
		violations := len(slices.DeleteFunc(got, func(v checker.Verdict) bool { return v != checker.Violation }))
		fmt.Printf("%-5s %6d %11d %9.3fs %9.3fs %7.1fx\n", set.name, len(histories), violations,
			median(ours), median(theirs), median(theirs)/median(ours))
	}
	return nil
}

func loadAll(pattern string) (histories []history, err error) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		return nil, errors.Join(err, fmt.Errorf("there is no %s", pattern))
	}
	for _, path := range paths {
		// One etcd cluster never started, and left an empty log.
		if info, err := os.Stat(path); err == nil && info.Size() == 0 {
			continue
		}
		h, err := load(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		histories = append(histories, h)
	}
	return histories, nil
}

func timed(times *[]float64, histories []history, check func(history) checker.Verdict) (verdicts []checker.Verdict) {
	runtime.GC()
	start := time.Now()
	for _, h := range histories {
		verdicts = append(verdicts, check(h))
	}
	*times = append(*times, time.Since(start).Seconds())
	return verdicts
}
