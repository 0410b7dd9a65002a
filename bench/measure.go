//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

// rounds is how many turns each side of a comparison takes.
const rounds = 3

// Each run has a folder of its own as the current one, so its files have short, fixed names.
const (
	uri     = "nbd+unix:///?socket=s"
	logName = "run.arrows.zst"
)

// record makes a run in dir, as `stampede run` would there, and leaves its log as logName.
func record(ctx context.Context, dir string, run spec.Run) (r checker.Result, err error) {
	back, err := os.Getwd()
	if err != nil {
		return r, err
	}
	if err := os.Chdir(dir); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.Chdir(back)) }()
	run.Overwrite = run.Target != spec.TargetMem
	s := session.Session{Run: run}
	outcome, err := s.Record(ctx, logName)
	if err == nil && outcome.Verdict == checker.Invalid {
		err = errors.New(strings.Join(outcome.Reasons, "; "))
	}
	return outcome.Result, cmp.Or(ctx.Err(), err)
}

// recordPass is record for a run that must pass, and leaves nothing.
func recordPass(ctx context.Context, parent string, run spec.Run) (checker.Result, error) {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return checker.Result{}, err
	}
	r, err := record(ctx, dir, run)
	if err == nil && r.Verdict != checker.Pass {
		err = fmt.Errorf("the verdict is %s: %s", r.Verdict, strings.Join(r.Reasons, "; "))
	}
	if err != nil {
		return r, err
	}
	return r, os.RemoveAll(dir)
}

// figure is a count in a result's evidence, or 0.
func figure(r checker.Result, name string) float64 {
	for _, f := range r.Evidence {
		if f.Name == name {
			return float64(f.Count)
		}
	}
	return 0
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// chosen keeps the items that the command line names, or all if it names none.
func chosen[T any](all []T, names []string, nameOf func(T) string) ([]T, error) {
	var kept []T
	for _, name := range names {
		i := slices.IndexFunc(all, func(item T) bool { return nameOf(item) == name })
		if i < 0 {
			return nil, fmt.Errorf("the benchmark has nothing called %q", name)
		}
		kept = append(kept, all[i])
	}
	if kept == nil {
		return all, nil
	}
	return kept, nil
}
