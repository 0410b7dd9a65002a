package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/hunt"
	"github.com/stampede/stampede/spec"
	"github.com/stampede/stampede/spec/plan"
)

func huntCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "hunt PLAN... -o DIR",
		GroupID: groupTest,
		Short:   "Run plans for hours, and list the distinct bugs, each reduced and with a reproducer",
		Long: `Run plans again and again, each time in a new scratch folder, with another seed, other values of
their variables, and a part of the workload and the faults left out. Violations are grouped into bugs.
DIR/index.html lists them at any moment. Ctrl-C loses nothing, and the same command resumes.

The exit code is 1 for a bug that --known does not hold, 3 if some plan never got a verdict, and otherwise 0.`,
		Example: `  stampede hunt qemu/qcow2 linux/raid10 --time 8h -o found
  stampede hunt mine.toml --known last-night -o tonight --junit hunt.xml
  stampede hunt linux/snapshot --set kernel=6.12.107 --set kernel=6.12.122 -o found`,
		Args:              arguments(1, math.MaxInt, "one or more plans"),
		ValidArgsFunction: cobra.FixedCompletions(plan.Names(), cobra.ShellCompDirectiveDefault),
	}
	var (
		out  huntOutput
		part shard
		run  spec.Run
	)
	o, flags := hunt.Options{Time: 10 * time.Minute, Jobs: max(runtime.NumCPU()/2, 1)}, cmd.Flags()
	out.bind(flags)
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	flags.Var(positive[time.Duration]{&o.Time, time.ParseDuration}, "time", "start runs for this `TIME`")
	flags.Var(positive[int]{&o.Jobs, strconv.Atoi}, "jobs", "make `N` runs at once")
	flags.Var(&part, "shard", "be part `K/N` of a hunt on several machines; merge joins their folders")
	flags.StringArrayVar(&o.Sets, "set", nil, "hold a variable or a flag to `NAME=VALUE`; given several times, it varies among those")
	flags.BoolVar(&out.reports.json, "json", false, "print bugs.json in place of the list")
	flags.StringVar(&out.reports.junitFile, "junit", "", "write JUnit XML to this `FILE`, with a failure for each new bug")
	recordflags.Bind(cmd, &run, spec.Record|spec.Unprivileged)
	forRuns := pflag.NewFlagSet("", pflag.ContinueOnError)
	run.Bind(forRuns, spec.RecordSQL|spec.Unprivileged)
	flags.AddFlagSet(forRuns)

	cmd.RunE = func(_ *cobra.Command, names []string) (err error) {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			p, err := plan.Load(name)
			if err != nil {
				return err
			} else if err := checkPlan(p, p.SQL()); err != nil {
				return err
			}
			o.Plans = append(o.Plans, p)
		}
		for _, f := range givenFlags(os.Args[1:], flags) {
			if f.name != "seed" && flags.Lookup(f.name).Annotations[spec.Heading] != nil {
				o.Flags = append(o.Flags, "--"+f.name+"="+f.value)
			}
		}
		o.Dir, o.Seed, o.Shard, o.Shards = out.dir, run.Seed, part.Number, part.Of
		o.Progress, o.Notices = recordflags.Progress(), cmd.ErrOrStderr()
		if o.Program, err = os.Executable(); err != nil {
			return err
		}
		ctx, stop := interrupt.Context(cmd.Context())
		defer stop()
		return out.deliver(cmd, false, func(known *hunt.Report) (*hunt.Report, error) {
			o.Known = known
			return hunt.Run(ctx, o)
		})
	}
	return cmd
}

// huntOutput is where the result of a hunt, or of merging hunts, goes.
type huntOutput struct {
	dir, knownDir string
	reports       reportFlags
}

func (h *huntOutput) bind(flags *pflag.FlagSet) {
	flags.StringVarP(&h.dir, "output", "o", "", "keep a hunt's list of bugs, and a folder for each, in this `DIR`")
	flags.StringVar(&h.knownDir, "known", "", "the `DIR` of an earlier hunt, whose bugs do not fail this one")
}

// deliver reports what gather returns, and returns the error that sets the exit code. whole demands every shard.
func (h *huntOutput) deliver(cmd *cobra.Command, whole bool, gather func(known *hunt.Report) (*hunt.Report, error)) (err error) {
	var known *hunt.Report
	if h.knownDir != "" {
		if known, err = hunt.Load(h.knownDir); err != nil {
			return fmt.Errorf("--known: %w", err)
		}
	}
	r, err := h.reports.start(cmd, false)
	if err != nil {
		return err
	}
	found, err := gather(known)
	if found == nil {
		return err
	}
	r.try("the hunt ended early", err)
	r.results = found.Results()
	if missing := found.MissingShard(); whole && missing != "" {
		r.note("Shard %s is missing.", missing)
		r.results = append(r.results, checker.Result{Log: "shard " + missing, Verdict: checker.Inconclusive, Reasons: []string{"its folder is missing"}})
	}
	if r.json {
		r.try("print the list", json.NewEncoder(cmd.OutOrStdout()).Encode(found))
	} else {
		fmt.Fprint(cmd.OutOrStdout(), found)
	}
	r.note("Report: %s", filepath.Join(h.dir, indexPage))
	return r.finish()
}

// merge joins the folders of hunts.
func (h *huntOutput) merge(cmd *cobra.Command, dirs []string) error {
	if h.dir == "" || h.reports.htmlDir != "" {
		return usageError(cmd, errors.New("the folders of hunts are merged into a new one, which also gets the page: name it with -o"))
	}
	var hunts []*hunt.Report
	for i, dir := range dirs {
		found, err := hunt.Load(dir)
		if err != nil {
			return err
		} else if !slices.ContainsFunc(dirs[:i], func(earlier string) bool { return sameFile(earlier, dir) }) {
			hunts = append(hunts, found)
		}
	}
	return h.deliver(cmd, true, func(known *hunt.Report) (*hunt.Report, error) { return hunt.Merge(h.dir, hunts, known) })
}
