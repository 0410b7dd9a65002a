// Command storage measures what --storage catches, whether it accuses a correct server, and what it costs.
//
//	go run ./bench/storage [flags] [SERVER...]
//	go run ./bench/storage -speed
//
// It exits with 1 if a bug was caught in fewer than 19 runs of 20, if a correct
// server did not pass, or if nbdkit kept less than a third of its rate.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

type bench struct {
	// scratch holds the test server, and a folder for each run.
	scratch, binDir string
	faults          string
}

func main() {
	var b bench
	flag.StringVar(&b.binDir, "bin", "bin", "the folder of stampede")
	flag.StringVar(&b.faults, "faults", "", "storage faults in place of each server's own")
	runs := flag.Int("runs", 0, "runs for each server (default 20 with a bug, and 50 without)")
	speed := flag.Bool("speed", false, "compare nbdkit's rate with that on the bare folder")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := b.prepare(ctx)
	if err == nil && *speed {
		err = b.speed(ctx)
	} else if err == nil {
		err = b.verdicts(ctx, flag.Args(), *runs)
	}
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nThe runs are in %s\n", err, b.scratch)
		os.Exit(1)
	}
	_ = os.RemoveAll(b.scratch) // it is a temporary folder
}

func (b *bench) prepare(ctx context.Context) (err error) {
	if b.binDir, err = filepath.Abs(b.binDir); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "stampede-storage-"); err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", b.scratch, "./recorder/internal/storage/testserver")
	build.Stderr = os.Stderr
	return errors.Join(build.Run(), os.Setenv("PATH", b.scratch+":"+os.Getenv("PATH")))
}

type result struct {
	Verdict string `json:"verdict"`
	Ops     int64  `json:"ops"`
}

// run keeps the folder of a run that does not get the verdict wanted.
func (b *bench) run(ctx context.Context, s server, want string, flags ...string) (r result, err error) {
	dir, err := os.MkdirTemp(b.scratch, s.name+"-")
	if err != nil {
		return r, err
	}
	prepare := exec.CommandContext(ctx, "sh", "-ec", "mkdir data\n"+s.prepare)
	prepare.Dir, prepare.Stderr = dir, os.Stderr
	if err := prepare.Run(); err != nil {
		return r, err
	}
	target := strings.Replace(uri, "?", s.export+"?", 1)
	cmd := exec.CommandContext(ctx, filepath.Join(b.binDir, "stampede"),
		append([]string{"run", "--json", "--overwrite", "-o", "log.arrows.zst", "--target", target, "--server", s.command}, flags...)...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, failure := cmd.Output()
	if err := json.Unmarshal(output, &r); err != nil {
		return r, errors.Join(failure, err)
	}
	if r.Verdict != want {
		return r, nil
	}
	return r, os.RemoveAll(dir)
}

func (b *bench) verdicts(ctx context.Context, names []string, runs int) (missed error) {
	chosen := servers
	if len(names) > 0 {
		chosen = slices.DeleteFunc(slices.Concat(servers, examined), func(s server) bool { return !slices.Contains(names, s.name) })
		if len(chosen) < len(names) {
			return fmt.Errorf("not all of %q are servers in bench/storage/servers.go", names)
		}
	}
	for _, s := range chosen {
		want, count := "pass", cmp.Or(runs, 50)
		if s.buggy {
			want, count = "violation", cmp.Or(runs, 20)
		}
		flags := []string{"--storage", "data", "--crashes", "10", "--duration", "4s"}
		if faults := cmp.Or(b.faults, s.faults); faults != usual {
			flags = append(flags, "--storage-faults", faults)
		}
		verdicts := map[string]int{}
		for range count {
			r, err := b.run(ctx, s, want, flags...)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			verdicts[r.Verdict]++
		}
		fmt.Printf("%-18s %2d violation, %2d pass, %2d inconclusive\n", s.name, verdicts["violation"], verdicts["pass"], verdicts["inconclusive"])
		if verdicts[want] < count && (!s.buggy || 20*verdicts[want] < 19*count) {
			missed = errors.Join(missed, fmt.Errorf("%s: %s in only %d of %d runs", s.name, want, verdicts[want], count))
		}
	}
	return missed
}

// speed takes turns between the two, so that a busy machine slows both.
func (b *bench) speed(ctx context.Context) error {
	const rounds, length = 5, 3 * time.Second
	nbdkit := server{name: "speed", prepare: rawImage, command: nbdkitFile}
	var ratios []float64
	for range rounds {
		flags := []string{"--crashes", "1", "--duration", length.String()}
		bare, err := b.run(ctx, nbdkit, "pass", flags...)
		if err != nil {
			return err
		}
		covered, err := b.run(ctx, nbdkit, "pass", append(flags, "--storage", "data", "--storage-faults", cmp.Or(b.faults, "power"))...)
		if err != nil {
			return err
		}
		fmt.Printf("operations in %v: %d on the bare folder, %d under --storage\n", length, bare.Ops, covered.Ops)
		ratios = append(ratios, float64(covered.Ops)/float64(bare.Ops))
	}
	slices.Sort(ratios)
	if fmt.Printf("median ratio %.2f\n", ratios[rounds/2]); ratios[rounds/2] < 1.0/3 {
		return errors.New("nbdkit kept less than a third of its rate")
	}
	return nil
}
