//go:build linux

package main

// Every run faces a new disk, over NBD where it can, with a new seed. The benchmark fails
// if mixed caught a fault in fewer than 19 runs of 20, or on any false alarm.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/stampede/stampede/spec"
)

const (
	runTime = 2 * time.Second
	// longRunTime is for the faults of migration, snapshots, a base and repeated data.
	longRunTime = 4 * time.Second
	crashes     = 10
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
	return fmt.Sprintf("%d/%d, %.2f s", len(s.catches), s.runs, median(s.catches).Seconds())
}

func (s series) reliable() bool { return s.runs > 0 && 20*len(s.catches) >= 19*s.runs }

// column is one tool's part of the table.
type column struct {
	name string
	tool tool
	runs int
	// overNBD says that the tool cannot test a fault that only shows in process.
	overNBD bool
	// reliable counts the faults caught in 95% of runs, out of those tried.
	reliable, tried int
}

func powerBenchmark(flags *flag.FlagSet) runner {
	runs := flags.Int("runs", 20, "runs of mixed for each fault")
	peerRuns := flags.Int("peer-runs", 3, "runs of basic and of each fio for each fault")
	fios := flags.String("fio", "fio", "the builds of fio, as a `list` like PATH")
	varied := flags.Bool("variants", false, "measure other chunk sizes, narrower windows and rarer rates")
	sizeMiB := flags.Int64("size", 64, "the volume's size in `MiB`, for the faults that are tested in process")
	return func(ctx context.Context, dir string) error {
		var faults []fault
		for _, name := range flags.Args() {
			faults = append(faults, fault(name))
		}
		if faults == nil {
			faults = builtInFaults(*varied)
		}
		v, err := newVolume(dir, *sizeMiB<<20)
		if err != nil {
			return err
		}
		columns, err := tools(*runs, *peerRuns, *fios)
		if err != nil {
			return err
		}
		return compare(ctx, columns, faults, trial{volume: v, dir: dir})
	}
}

// tools lists mixed, and then the peers.
func tools(runs, peerRuns int, fios string) ([]*column, error) {
	columns := []*column{{name: spec.Mixed, tool: workload(spec.Mixed), runs: runs}}
	if peerRuns == 0 {
		return columns, nil
	}
	columns = append(columns, &column{name: spec.Basic, tool: workload(spec.Basic), runs: peerRuns})
	for _, path := range filepath.SplitList(fios) {
		f, err := findFio(path)
		if err != nil {
			return nil, err
		}
		columns = append(columns, &column{name: f.version, tool: f.run, runs: peerRuns, overNBD: true})
	}
	return columns, nil
}

func compare(ctx context.Context, columns []*column, faults []fault, t trial) error {
	eachColumn := func(title string, text func(*column) string) {
		row := []string{title}
		for _, c := range columns {
			row = append(row, text(c))
		}
		printRow(row...)
	}
	fmt.Println("Runs that caught the fault, and their median time from start to exit.")
	eachColumn("fault", func(c *column) string { return c.name })
	eachColumn("---", func(*column) string { return "---" })
	var shortfalls []error
	for _, f := range faults {
		t.fault = f
		results := map[*column]series{}
		for _, c := range columns {
			if c.overNBD && f.inProcess() {
				continue
			}
			s, err := measure(ctx, c.tool, t, c.runs)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", c.name, f, err)
			}
			results[c] = s
			shortfalls = append(shortfalls, c.count(f, s))
		}
		eachColumn(string(f), func(c *column) string { return results[c].String() })
	}
	eachColumn("caught in 95% of runs", func(c *column) string { return fmt.Sprintf("%d of %d", c.reliable, c.tried) })
	return errors.Join(shortfalls...)
}

// count adds a series to the column's total, and returns any shortfall.
func (c *column) count(f fault, s series) error {
	if f.harmless() {
		if len(s.catches) > 0 {
			return fmt.Errorf("%s raised a false alarm on %s", c.name, f)
		}
		return nil
	}
	if c.tried++; s.reliable() {
		c.reliable++
	} else if c.name == "mixed" && s.runs > 0 {
		return fmt.Errorf("mixed caught %s in only %d of %d runs", f, len(s.catches), s.runs)
	}
	return nil
}

func printRow(cells ...string) {
	line := fmt.Sprintf("| %-32s |", cells[0])
	for _, cell := range cells[1:] {
		line += fmt.Sprintf(" %-14s |", cell)
	}
	fmt.Println(line)
}

func measure(ctx context.Context, run tool, t trial, runs int) (series, error) {
	s, parent := series{runs: runs}, t.dir
	for range runs {
		dir, err := os.MkdirTemp(parent, "")
		if err != nil {
			return s, err
		}
		t.dir, t.seed = dir, 1+rand.Uint32N(1<<30)
		start := time.Now()
		caught, err := run(ctx, t)
		if caught {
			s.catches = append(s.catches, time.Since(start))
		}
		if caught && t.fault.harmless() {
			fmt.Fprintln(os.Stderr, "power: the files of a false alarm are kept in", dir)
			continue
		}
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return s, fmt.Errorf("seed %d: %w", t.seed, err)
		}
	}
	return s, nil
}
