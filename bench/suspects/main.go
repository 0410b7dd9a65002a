// Command suspects measures how often a finding shows the request that caused it.
//
//	go run ./bench/suspects -runs 20 [-only zero-spill,qcow2]
//
// The cause is worked out from each bug's mechanism, which the checker does not
// know. The real servers need qemu-nbd and nbdkit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// A score counts findings.
type score struct {
	all int
	// traced have a request that fits the mechanism. Of those, shown list one
	// as a suspect or in the witness, and first has it in the witness or at the top.
	traced, shown, first int
}

var misses = flag.Bool("misses", false, "print each finding that does not show its cause, with the requests that fit")

func main() {
	runs := flag.Int("runs", 20, "failing runs of each bug")
	only := flag.String("only", "", "the `NAMES` of the bugs to measure, with commas between (default all)")
	flag.Parse()
	fmt.Println("| Bug | Findings | With a cause that fits | Cause in the witness or among the five | In the witness or first |\n|---|---|---|---|---|")
	for _, b := range bugs {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), b.name) {
			continue
		}
		var s score
		for seed := range *runs {
			if err := s.measure(b, uint64(seed+1)); err != nil {
				log.Fatalf("%s: %v", b.name, err)
			}
		}
		fmt.Printf("| `%s` | %d | %d | %d | %d |\n", b.name, s.all, s.traced, s.shown, s.first)
	}
}

func (s *score) measure(b bug, seed uint64) error {
	dir, err := os.MkdirTemp("", "suspects-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r, ops, err := record(dir, b, seed)
	if err != nil {
		return err
	}
	blockBytes := uint64(r.Header.Device.BlockBytes)
	for _, f := range r.Findings {
		e := evidence{Finding: f, blockBytes: blockBytes, chunkBlocks: max(1, b.chunkBytes/blockBytes), log: ops}
		causes := func(op formats.Operation) bool { return b.causedBy(e, &ops[op.Call.ID]) }
		s.all++
		fitting := slices.DeleteFunc(slices.Clone(ops), func(op formats.Operation) bool { return !causes(op) })
		if len(fitting) > 0 {
			s.traced++
		}
		inWitness, rank := slices.ContainsFunc(f.Witness, causes), slices.IndexFunc(f.Suspects, causes)
		if inWitness || rank == 0 {
			s.first++
		}
		if inWitness || rank >= 0 {
			s.shown++
		} else if *misses {
			// The second finding's suspects are the requests that fit.
			truth := checker.Finding{Rule: "wanted", Witness: f.Witness, Requests: f.Requests, Suspects: fitting}
			if err := checker.WriteText(os.Stderr, checker.Result{Log: b.name, Model: r.Model, Header: r.Header, Findings: []checker.Finding{f, truth}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// record runs until the first violation, as `stampede run` does.
func record(dir string, b bug, seed uint64) (checker.Result, []formats.Operation, error) {
	o := recorder.Options{Target: "mem", Fault: b.name, Workload: "mixed", Contract: formats.Regular, Seed: seed, Duration: 20 * time.Second}
	if b.server != "" {
		o.Target, o.Fault, o.Server, o.Overwrite = "nbd+unix:///?socket="+filepath.Join(dir, "s"), "", fmt.Sprintf("cd '%s' && %s", dir, b.server), true
	}
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return checker.Result{}, nil, err
	}
	defer file.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	growing, w := io.Pipe()
	// A run that a broken server ends early still leaves a whole log.
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(recorder.Record(ctx, io.MultiWriter(file, w), o), w.Close()) }()
	r := checker.CheckStream(context.Background(), b.name, growing, checker.Options{OnViolation: stop})
	if r.Verdict == checker.Invalid {
		return r, nil, errors.Join(growing.Close(), errors.New(strings.Join(r.Reasons, "; ")), <-ended)
	}
	recorded, err := formats.Open(file.Name(), formats.ReadOptions{})
	if err != nil {
		return r, nil, err
	}
	defer recorded.Close()
	ops, err := formats.Pair(recorded)
	return r, ops, err
}
