//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/recorder"
)

const basicBytes = 256 << 10

func recorderBenchmark(flags *flag.FlagSet) runner {
	round := flags.Duration("round", 500*time.Millisecond, "the length of one of the three rounds of each comparison")
	depths := flags.String("depths", "1,2,4,16,64,128", "the numbers of requests in flight")
	profile := flags.String("profile", "", "write a CPU profile to this `file`")
	return func(ctx context.Context, dir string) (err error) {
		if *profile != "" {
			f, err := os.Create(*profile)
			if err != nil {
				return err
			}
			defer f.Close()
			if err := pprof.StartCPUProfile(f); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		disk, err := newLoopDisk(basicBytes)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, disk.Close()) }()
		log := filepath.Join(dir, logName)
		fmt.Printf("basic on %s beside the best of fio's psync, libaio and io_uring (direct, no verify): medians of %d alternating rounds of %v\n", disk.Kind, rounds, *round)
		for depth := range strings.SplitSeq(*depths, ",") {
			workers, err := strconv.Atoi(depth)
			if err == nil {
				err = besideFio(ctx, disk.Path, log, workers, *round)
			}
			if err != nil {
				return err
			}
		}
		return costs(ctx, disk.Path, log)
	}
}

func besideFio(ctx context.Context, target, log string, workers int, round time.Duration) error {
	var ours, theirs, ratios []float64
	for range rounds {
		var peer float64
		for _, engine := range [][]string{{"psync", "numjobs"}, {"libaio", "iodepth"}, {"io_uring", "iodepth"}} {
			rate, err := fioRate(round, target, "--ioengine="+engine[0], fmt.Sprintf("--%s=%d", engine[1], workers))
			if err != nil {
				return err
			}
			peer = max(peer, rate)
		}
		// fio's own count gives a run of about the same length.
		ops := int64(peer * round.Seconds())
		started := time.Now()
		if _, err := recordOnly(ctx, log, recorder.Options{Target: target, Workload: "basic", Workers: workers, Ops: ops}); err != nil {
			return err
		}
		rate := float64(ops) / time.Since(started).Seconds()
		ours, theirs, ratios = append(ours, rate), append(theirs, peer), append(ratios, rate/peer)
	}
	fmt.Printf("  %3d in flight: %7.0f operations/s, fio %7.0f, ratio %.2f (goal 0.9)\n", workers, median(ours), median(theirs), median(ratios))
	return nil
}

func fioRate(round time.Duration, target, engine, depth string) (opsPerSecond float64, err error) {
	out, err := exec.Command("fio", "--name=peer", "--filename="+target, "--size="+strconv.Itoa(basicBytes), engine, depth, "--direct=1",
		"--rw=randrw", "--bs=4k", "--norandommap", "--invalidate=0", "--thread", "--group_reporting",
		"--time_based", fmt.Sprintf("--runtime=%dms", round.Milliseconds()), "--output-format=json").Output()
	if err != nil {
		return 0, fmt.Errorf("fio: %w", err)
	}
	var report struct {
		Jobs [1]struct{ Read, Write struct{ IOPS float64 } }
	}
	err = json.Unmarshal(out, &report)
	return report.Jobs[0].Read.IOPS + report.Jobs[0].Write.IOPS, err
}

// recordOnly makes a log, with no checker to share the processors, and returns its size.
func recordOnly(ctx context.Context, path string, o recorder.Options) (logBytes int64, err error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	o.Overwrite = true
	if err := recorder.Record(ctx, f, o); err != nil {
		return 0, err
	}
	return f.Seek(0, io.SeekCurrent)
}
