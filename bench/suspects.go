//go:build linux

package main

// The cause is worked out from each bug's mechanism, which the checker does not know.

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/spec"
)

// A score counts findings.
type score struct {
	all int
	// traced have a request that fits the mechanism. Of those, shown list one
	// as a suspect or in the witness, and first has it in the witness or at the top.
	traced, shown, first int
}

func suspectsBenchmark(flags *flag.FlagSet) runner {
	runs := flags.Int("runs", 20, "failing runs of each bug")
	misses := flags.Bool("misses", false, "print each finding that does not show its cause, with the requests that fit")
	return func(ctx context.Context, dir string) error {
		all, err := chosen(bugs, flags.Args(), func(b bug) string { return b.name })
		if err != nil {
			return err
		}
		fmt.Println("| Bug | Findings | With a cause that fits | Cause in the witness or among the five | In the witness or first |\n|---|---|---|---|---|")
		for _, b := range all {
			var s score
			for seed := range uint64(*runs) {
				r, ops, err := b.record(ctx, dir, seed+1)
				if err == nil {
					err = s.add(b, r, ops, *misses)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", b.name, err)
				}
			}
			fmt.Printf("| `%s` | %d | %d | %d | %d |\n", b.name, s.all, s.traced, s.shown, s.first)
		}
		return nil
	}
}

func (s *score) add(b bug, r checker.Result, ops []formats.Operation, printMisses bool) error {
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
		} else if printMisses {
			// The second finding's suspects are the requests that fit.
			truth := checker.Finding{Rule: "wanted", Witness: f.Witness, Requests: f.Requests, Suspects: fitting}
			if err := checker.WriteText(os.Stderr, checker.Result{Log: b.name, Model: r.Model, Header: r.Header, Findings: []checker.Finding{f, truth}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// record runs until the first violation.
func (b bug) record(ctx context.Context, parent string, seed uint64) (checker.Result, []formats.Operation, error) {
	run := spec.Run{Target: spec.TargetMem, Fault: b.name, Workload: spec.Mixed, Contract: formats.Regular, Seed: seed, Duration: 20 * time.Second}
	if b.server != "" {
		run.Target, run.Fault, run.Server = uri, "", b.server
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return checker.Result{}, nil, err
	}
	defer os.RemoveAll(dir)
	r, err := record(ctx, dir, run)
	if err != nil {
		return r, nil, err
	}
	recorded, err := formats.Open(filepath.Join(dir, logName), formats.ReadOptions{})
	if err != nil {
		return r, nil, err
	}
	defer recorded.Close()
	ops, err := formats.Pair(recorded)
	return r, ops, err
}
