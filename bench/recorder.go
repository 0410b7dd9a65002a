//go:build linux

package main

import (
	"cmp"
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
		file, err := newFile()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
		log := filepath.Join(dir, logName)
		here := func(args ...string) ([]byte, error) { return exec.CommandContext(ctx, args[0], args[1:]...).Output() }
		for _, target := range [][2]string{{"a file in memory", file.Name()}, {disk.Kind, disk.Path}} {
			fmt.Printf("basic on %s beside the best of fio's psync, libaio and io_uring (direct, no verify): medians of %d alternating rounds of %v\n", target[0], rounds, *round)
			for depth := range strings.SplitSeq(*depths, ",") {
				workers, err := strconv.Atoi(depth)
				if err != nil {
					return err
				}
				err = besideFio(workers, func() (float64, error) { return fioRate(here, *round, target[1], workers) }, func(peer float64) (float64, error) {
					ops, started := int64(peer*round.Seconds()), time.Now()
					_, err := recordOnly(ctx, log, recorder.Options{Target: target[1], LengthBytes: basicBytes, Workload: "basic", Workers: workers, Ops: ops})
					return float64(ops) / time.Since(started).Seconds(), err
				}, 0.9)
				if err != nil {
					return err
				}
			}
		}
		return costs(ctx, disk.Path, log)
	}
}

// besideFio takes turns between two rates. Ours is told fio's, from which it can make a run of about the same length.
func besideFio(workers int, fio func() (float64, error), recorded func(peer float64) (float64, error), goal float64) error {
	var ours, theirs, ratios []float64
	for range rounds {
		peer, err := fio()
		if err != nil {
			return err
		}
		rate, err := recorded(peer)
		if err != nil {
			return err
		}
		ours, theirs, ratios = append(ours, rate), append(theirs, peer), append(ratios, rate/peer)
	}
	fmt.Printf("  %3d in flight: %7.0f operations/s, fio %7.0f, ratio %.2f (goal %.1f)\n", workers, median(ours), median(theirs), median(ratios), goal)
	return nil
}

// fioRate is that of the best engine. output runs a program where the target is.
func fioRate(output func(args ...string) ([]byte, error), round time.Duration, target string, workers int) (opsPerSecond float64, err error) {
	for engine, depth := range map[string]string{"psync": "numjobs", "libaio": "iodepth", "io_uring": "iodepth"} {
		out, err := output("fio", "--name=peer", "--filename="+target, "--size="+strconv.Itoa(basicBytes), "--ioengine="+engine, fmt.Sprintf("--%s=%d", depth, workers),
			"--direct=1", "--rw=randrw", "--bs=4k", "--norandommap", "--invalidate=0", "--thread", "--group_reporting",
			"--time_based", fmt.Sprintf("--runtime=%dms", round.Milliseconds()), "--output-format=json")
		var report struct {
			Jobs [1]struct{ Read, Write struct{ IOPS float64 } }
		}
		if err = cmp.Or(err, json.Unmarshal(out, &report)); err != nil {
			return 0, fmt.Errorf("fio: %w", err)
		}
		opsPerSecond = max(opsPerSecond, report.Jobs[0].Read.IOPS+report.Jobs[0].Write.IOPS)
	}
	return opsPerSecond, nil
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
