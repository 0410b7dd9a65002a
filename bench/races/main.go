// Races compares how many reads and writes a second the mixed workload makes
// race, with an earlier commit's, on nbdkit's memory plugin and on a loop
// device over memory. Without root there is no loop device.
//
//	go run ./bench/races [-round 3s] [-rounds 3]
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/bench/internal/baseline"
	"github.com/stampede/stampede/bench/internal/loop"
)

const sizeBytes = 8 << 30

var (
	binDir = flag.String("bin", "bin", "the `folder` of stampede and stampede-record")
	round  = flag.Duration("round", 3*time.Second, "the length of one run")
	rounds = flag.Int("rounds", 3, "runs of each version on each target")
	// figures are named as in the checker's evidence.
	figures = []string{"racing_reads", "racing_writes"}
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/races:", err)
		os.Exit(1)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "stampede-races-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	old, err := baseline.Build(dir)
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, "socket")
	nbdkit := func(bin string) (map[string]float64, error) {
		return rates(bin, dir, "--target", "nbd+unix:///?socket="+socket, "--server", fmt.Sprintf("nbdkit -f -U '%s' memory %d", socket, sizeBytes))
	}
	fmt.Printf("mixed beside that of commit %s: medians of %d alternating runs of %v\n", baseline.Commit, *rounds, *round)
	if err := compare("nbdkit memory", filepath.Dir(old), nbdkit); err != nil {
		return err
	} else if os.Geteuid() != 0 {
		fmt.Println("  a loop device needs root")
		return nil
	}
	return compare("loop device", filepath.Dir(old), func(bin string) (map[string]float64, error) { return onLoop(bin, dir) })
}

func compare(target, oldBin string, measure func(bin string) (map[string]float64, error)) error {
	now, then := map[string][]float64{}, map[string][]float64{}
	for range *rounds {
		for bin, series := range map[string]map[string][]float64{*binDir: now, oldBin: then} {
			perSecond, err := measure(bin)
			if err != nil {
				return err
			}
			for name, rate := range perSecond {
				series[name] = append(series[name], rate)
			}
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for _, name := range figures {
		fmt.Printf("  %-14s %-14s %7.0f a second, against %7.0f, ratio %.2f (goal 2)\n",
			target, strings.ReplaceAll(name, "_", " "), median(now[name]), median(then[name]), median(now[name])/median(then[name]))
	}
	return nil
}

func onLoop(bin, dir string) (_ map[string]float64, err error) {
	disk, err := loop.New(sizeBytes)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	return rates(bin, dir, "--target", disk.Path)
}

// rates records with the programs in bin. Today's checker counts for both versions, once the run is over.
func rates(bin, dir string, target ...string) (map[string]float64, error) {
	log := filepath.Join(dir, "run.arrows.zst")
	defer os.Remove(log)
	args := append([]string{"--overwrite", "--duration", round.String(), "-o", log}, target...)
	if out, err := exec.Command(filepath.Join(bin, "stampede-record"), args...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w (`make build` makes the programs)\n%s", err, out)
	}
	out, err := exec.Command(filepath.Join(*binDir, "stampede"), "check", "--json", log).Output()
	if err != nil {
		return nil, fmt.Errorf("the check did not pass: %w\n%s", err, out)
	}
	var result struct {
		Evidence []struct {
			Name  string
			Count float64
		}
	}
	err = json.Unmarshal(out, &result)
	perSecond := map[string]float64{}
	for _, figure := range result.Evidence {
		perSecond[figure.Name] = figure.Count / round.Seconds()
	}
	return perSecond, err
}
