// Agent compares a run through agents over pipes with a direct one, with 64
// requests in flight, on a loop device over memory. Without root it uses a file.
//
//	go run ./bench/agent [-round 1s]
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stampede/stampede/bench/internal/loop"
	"github.com/stampede/stampede/formats"
)

var (
	binDir = flag.String("bin", "bin", "the `folder` of stampede-record")
	round  = flag.Duration("round", time.Second, "the length of one of the three rounds")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/agent:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	bin, err := filepath.Abs(*binDir)
	if err != nil {
		return err
	} else if err := os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	disk, err := loop.New(16 << 20)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	agents := []int{0, 1, 2, 16}
	rates := make([][]float64, len(agents))
	for range 3 {
		for i, count := range agents {
			rate, err := measure(disk.Path, count)
			if err != nil {
				return err
			}
			rates[i] = slices.Sorted(slices.Values(append(rates[i], rate)))
		}
	}
	fmt.Printf("basic on %s with 64 in flight: medians of 3 alternating rounds of %v\n", disk.Kind, *round)
	for i, count := range agents {
		fmt.Printf("  %2d agents: %7.0f operations/s, ratio %.2f (goal for one: 0.5)\n", count, rates[i][1], rates[i][1]/rates[0][1])
	}
	return nil
}

func measure(target string, agents int) (opsPerSecond float64, err error) {
	cmd := exec.Command("stampede-record", "-o", "-", "--target", target, "--overwrite", "--workload", "basic", "--workers", "64", "--duration", round.String())
	for i := range agents {
		cmd.Args = append(cmd.Args, "--via", fmt.Sprint("env HOST=", i))
	}
	cmd.Stderr = os.Stderr
	recorded, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	log, err := formats.NewLogReader(bytes.NewReader(recorded))
	if err != nil {
		return 0, err
	}
	defer log.Close()
	for rows := 0; ; {
		events, err := log.Next()
		if rows += len(events); errors.Is(err, io.EOF) {
			return float64(rows) / 2 / round.Seconds(), nil
		} else if err != nil {
			return 0, err
		}
	}
}
