// Command power measures how often and how soon each fault of the built-in
// disk is caught by the mixed workload, by the basic one and by fio.
//
//	go run ./bench/power [flags] [FAULT...]
//
// Every run faces a new server over NBD, with a new seed. It exits with 1 if
// mixed caught a fault in fewer than 19 runs of 20, or on any false alarm.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"
)

const (
	runTime = 2 * time.Second
	crashes = 10
	// The idle fault's timer is shortened, and every tool gets a pause that outlasts it.
	idleTimer = time.Second
	idlePause = idleTimer * 5 / 4
)

// tool makes one run, and reports whether it found wrong data.
type tool func(context.Context, trial) (caught bool, err error)

type series struct {
	runs int
	// catches holds the time that each successful run took.
	catches []time.Duration
}

func (s series) String() string {
	switch {
	case s.runs == 0:
		return "-"
	case len(s.catches) == 0:
		return fmt.Sprintf("0/%d", s.runs)
	}
	median := slices.Sorted(slices.Values(s.catches))[len(s.catches)/2]
	return fmt.Sprintf("%d/%d, %.2f s", len(s.catches), s.runs, median.Seconds())
}

func (s series) reliable() bool { return s.runs > 0 && 20*len(s.catches) >= 19*s.runs }

func main() {
	binDir := flag.String("bin", "bin", "the folder of stampede and stampede-record")
	runs := flag.Int("runs", 20, "runs of mixed for each fault")
	peerRuns := flag.Int("peer-runs", 5, "runs of basic and of fio for each fault")
	varied := flag.Bool("variants", false, "measure other chunk sizes and rarer rates")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx, *binDir, flag.Args(), *varied, *runs, *peerRuns)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "power:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, binDir string, named []string, varied bool, runs, peerRuns int) error {
	binDir, err := filepath.Abs(binDir)
	if err != nil {
		return err
	}
	if err := os.Setenv("PATH", binDir+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	var faults []fault
	for _, name := range named {
		faults = append(faults, fault(name))
	}
	if faults == nil {
		if faults, err = builtInFaults(varied); err != nil {
			return err
		}
	}
	columns := []struct {
		name           string
		tool           tool
		runs, reliable int
	}{{name: "mixed", tool: stampede("mixed"), runs: runs}, {name: "basic", tool: stampede("basic"), runs: peerRuns}, {name: "fio", tool: fio, runs: peerRuns}}

	fmt.Println("Runs that caught the fault, and their median time from start to exit.")
	printRow("fault", "mixed", "basic", "fio")
	printRow("---", "---", "---", "---")
	var shortfalls []error
	harmful := 0
	for _, f := range faults {
		row := []string{string(f)}
		if !f.harmless() {
			harmful++
		}
		for i, c := range columns {
			s, err := measure(ctx, c.tool, f, c.runs)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", c.name, f, err)
			}
			row = append(row, s.String())
			switch {
			case f.harmless() && len(s.catches) > 0:
				shortfalls = append(shortfalls, fmt.Errorf("%s raised a false alarm on %s", c.name, f))
			case s.reliable():
				columns[i].reliable++
			case !f.harmless() && c.name == "mixed" && s.runs > 0:
				shortfalls = append(shortfalls, fmt.Errorf("mixed caught %s in only %d of %d runs", f, len(s.catches), s.runs))
			}
		}
		printRow(row...)
	}
	row := []string{"caught in 95% of runs"}
	for _, c := range columns {
		row = append(row, fmt.Sprintf("%d of %d", c.reliable, harmful))
	}
	printRow(row...)
	return errors.Join(shortfalls...)
}

func printRow(cells ...string) {
	line := fmt.Sprintf("| %-28s |", cells[0])
	for _, cell := range cells[1:] {
		line += fmt.Sprintf(" %-14s |", cell)
	}
	fmt.Println(line)
}

func measure(ctx context.Context, run tool, f fault, runs int) (series, error) {
	s := series{runs: runs}
	for range runs {
		dir, err := os.MkdirTemp("", "stampede-power-")
		if err != nil {
			return s, err
		}
		t := trial{fault: f, dir: dir, seed: 1 + rand.Uint32N(1<<30)}
		start := time.Now()
		caught, err := run(ctx, t)
		if caught {
			s.catches = append(s.catches, time.Since(start))
		}
		if caught && f.harmless() {
			fmt.Fprintln(os.Stderr, "power: the files of a false alarm are kept in", dir)
			continue
		}
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return s, fmt.Errorf("seed %d: %w", t.seed, err)
		}
	}
	return s, nil
}
