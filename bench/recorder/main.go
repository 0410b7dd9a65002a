// Recorder compares the recorder's rate with that of fio's best engine on one loop device over memory, and
// measures its allocations, its memory and its log. Without root there is no
// loop device, so both use the file itself.
//
//	go run ./bench/recorder [-round 1s] [-profile cpu.pprof]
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
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/bench/internal/loop"
	"github.com/stampede/stampede/recorder"
)

const (
	rounds      = 3
	deviceBytes = 256 << 10
)

var (
	round   = flag.Duration("round", 500*time.Millisecond, "the length of one of the three rounds of each comparison")
	depths  = flag.String("depths", "1,2,4,16,64,128", "the numbers of requests in flight")
	profile = flag.String("profile", "", "write a CPU profile to this `file`")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/recorder:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	dir, err := os.MkdirTemp("", "stampede-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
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

	disk, err := loop.New(deviceBytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	target, kind := disk.Path, disk.Kind

	log := filepath.Join(dir, "run.arrows.zst")
	fmt.Printf("basic on %s beside the best of fio's psync, libaio and io_uring (direct, no verify): medians of %d alternating rounds of %v\n", kind, rounds, *round)
	for depth := range strings.SplitSeq(*depths, ",") {
		workers, err := strconv.Atoi(depth)
		if err == nil {
			err = compare(target, log, workers)
		}
		if err != nil {
			return err
		}
	}
	return costs(target, log)
}

func compare(target, log string, workers int) error {
	var ours, theirs, ratios []float64
	for range rounds {
		var peer float64
		for _, engine := range [][]string{{"psync", "numjobs"}, {"libaio", "iodepth"}, {"io_uring", "iodepth"}} {
			rate, err := fio(target, "--ioengine="+engine[0], fmt.Sprintf("--%s=%d", engine[1], workers))
			if err != nil {
				return err
			}
			peer = max(peer, rate)
		}
		// fio's own count gives a run of about the same length.
		ops := int64(peer * round.Seconds())
		started := time.Now()
		if _, err := record(log, recorder.Options{Target: target, Workload: "basic", Workers: workers, Ops: ops}); err != nil {
			return err
		}
		rate := float64(ops) / time.Since(started).Seconds()
		ours, theirs, ratios = append(ours, rate), append(theirs, peer), append(ratios, rate/peer)
	}
	fmt.Printf("  %3d in flight: %7.0f operations/s, fio %7.0f, ratio %.2f (goal 0.9)\n", workers, median(ours), median(theirs), median(ratios))
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func fio(target, engine, depth string) (opsPerSecond float64, err error) {
	out, err := exec.Command("fio", "--name=peer", "--filename="+target, "--size="+strconv.Itoa(deviceBytes), engine, depth, "--direct=1",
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

// record makes a log, and returns its size.
func record(path string, o recorder.Options) (logBytes int64, err error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	o.Overwrite = true
	if err := recorder.Record(context.Background(), f, o); err != nil {
		return 0, err
	}
	return f.Seek(0, io.SeekCurrent)
}
