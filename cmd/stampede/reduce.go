package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/cprogram"
	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

// A reduction is one `stampede reduce`.
type reduction struct {
	*live
	rule, program string
	limit         time.Duration
	replays       int
}

func reduceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reduce LOG -o SMALL",
		GroupID: groupTest,
		Short:   "Cut a failing run down to a few requests that still fail on the target",
		Long: `Replay ever smaller parts of a failing block log against the target, until a few requests
are left that still break the same rule. Write those as a log that replays, and perhaps as a C program.
Ctrl-C writes the best so far. The target and its commands come from the flags, as for replay.

The exit code is 0 if it wrote a run that reproduces, and 3 if the failure did not come back.`,
		Example: `  stampede reduce failure.arrows.zst --target mem --fault zero-spill -o small.arrows.zst
  stampede reduce failure.arrows.zst --target 'nbd+unix:///?socket=s' --overwrite \
      --server 'qemu-nbd -t -k $PWD/s d.qcow2' --reset-cmd 'qemu-img create -q -f qcow2 d.qcow2 1G' \
      -o small.arrows.zst --program race.c`,
		Args: arguments(1, 1, "one log"),
	}
	r := &reduction{limit: time.Minute, replays: 10}
	flags := cmd.Flags()
	flags.Var(positive[time.Duration]{&r.limit, time.ParseDuration}, "time", "the `TIME` allowed for all of it")
	flags.StringVar(&r.program, "program", "", "also write the run as a C program to this new `FILE`")
	flags.StringVar(&r.rule, "rule", "", "the `NAME` of the finding to reduce (default the first that comes back)")
	flags.Var(positive[int]{&r.replays, strconv.Atoi}, "repeat", "measure the result with `N` replays")
	r.live = bindLive(cmd, spec.Replay, func(ctx context.Context, _ *live, args []string) error { return r.run(ctx, args[0]) })
	flags.Lookup("output").Usage = "write the reduced run to this new `FILE`: NAME.arrows.zst or NAME.jsonl"
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

// probe finds out before the reduction what would be refused after it.
func (r *reduction) probe() error {
	switch output := r.output; {
	case r.program == "":
	case sameFile(output, r.program):
		return usageError(r.cmd, errors.New("-o and --program name the same file"))
	default:
		if err := r.writeProgram(nil); err != nil {
			return err
		} else if err := os.Remove(r.program); err != nil {
			return err
		}
	}
	return probeOutput(r.cmd, r.output)
}

func (r *reduction) run(ctx context.Context, path string) error {
	began := time.Now()
	r.Inputs, r.Outputs = append(r.Inputs, path), append(r.Outputs, r.output)
	if r.program != "" {
		r.Outputs = append(r.Outputs, r.program)
	}
	if err := r.probe(); err != nil {
		return err
	}
	log, err := session.OpenToReplay(path)
	if err != nil {
		return err
	}
	_ = log.Close() // It was only to be refused early, and each search reads it anew.
	original := checker.Check(r.cmd.Context(), path, r.CheckOptions())
	if original.Model != formats.ModelBlock {
		return fmt.Errorf("only a block device's log can be reduced, and this one has the %s model: `stampede shrink` gives its witness", original.Model)
	} else if original.Verdict != checker.Violation {
		return errors.Join(checker.WriteText(r.cmd.ErrOrStderr(), original), errors.New("there is no violation to reduce"))
	}
	finding, err := pickFinding(original.Findings, r.rule)
	if err != nil {
		return err
	}
	reports, err := r.reports.start(r.cmd, false)
	if err != nil {
		return err
	}

	r.Progress = nil
	shown := -1
	o := reducer.Options{
		Replay: r.replayBytes, Check: r.CheckOptions(), Replays: r.replays,
		Progress: func(requests, tries int) {
			if requests != shown {
				reports.note("%6.1f s, try %d: %d requests still fail", time.Since(began).Seconds(), tries, requests)
			}
			shown = requests
		},
	}
	// One bug often breaks several rules, and some of them more readily. Each gets a turn before the first gets the rest.
	turns := []checker.Finding{finding}
	if r.rule == "" && len(original.Findings) > 1 {
		turns = append(slices.Clone(original.Findings), finding)
	}
	var small *reducer.Result
	for i := range turns {
		finding, o.Time = turns[i], r.limit-time.Since(began)
		if o.Patience = o.Time; i < len(turns)-1 {
			o.Patience = r.limit / time.Duration(2*len(turns))
		}
		reports.note("Reducing %d operations that break the rule %q, for up to %v.", original.Ops, finding.Rule, o.Time.Round(time.Second))
		if small, err = reduceLog(ctx, path, finding, o); !errors.Is(err, reducer.ErrGone) || ctx.Err() != nil {
			break
		}
	}
	switch {
	case errors.Is(err, reducer.ErrGone):
		reports.add(checked{Result: checker.Result{Log: path, Verdict: checker.Inconclusive, Reasons: []string{
			"the failure did not come back, so nothing was written; give the flags of the failing run, a --reset-cmd if the bug needs a new image, or more --time",
		}}})
		return reports.finish()
	case small == nil:
		return err
	case err != nil:
		complain(r.cmd, fmt.Errorf("the reduction ended early: %w", err))
	}
	return r.deliver(reports, small, finding.Rule)
}

func reduceLog(ctx context.Context, path string, f checker.Finding, o reducer.Options) (*reducer.Result, error) {
	log, err := session.OpenToReplay(path)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return reducer.Reduce(ctx, log, f, o)
}

func (r *reduction) replayBytes(ctx context.Context, log []byte, w io.Writer) error {
	reader, err := formats.NewLogReader(bytes.NewReader(log))
	if err != nil {
		return err
	}
	defer reader.Close()
	return r.Send(ctx, reader, w)
}

// deliver writes the reduced run, its reports and its program.
func (r *reduction) deliver(reports *reporter, small *reducer.Result, rule string) error {
	encoded, err := small.Encode()
	if err != nil {
		return err
	}
	log, err := formats.NewLogReader(bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	output := r.output
	if err := errors.Join(writeLog(r.cmd, output, log), log.Close()); err != nil {
		return err
	}
	c := r.checked(checker.Check(r.cmd.Context(), output, r.CheckOptions()))
	c.Replays = &replayCount{Made: small.Replays, Failed: small.Failed}
	reports.add(c)
	reports.writeSummaries()
	measured := fmt.Sprintf("It failed in %d of %d replays.", small.Failed, small.Replays)
	if small.Replays == 0 {
		measured = "It has failed once; no time was left to measure how often it does."
	}
	reports.conclude("Wrote %s: %d requests, which a replay sends for %d rounds. %s", output, len(small.Requests()), small.Recipe.Rounds, measured)
	if r.program != "" {
		if err := r.deliverProgram(small, rule); err != nil {
			return fmt.Errorf("--program: %w", err)
		}
		reports.conclude("Wrote %s: build it with cc -pthread, and give it a target whose data it may destroy.", r.program)
	}
	if reports.failed {
		return verdictError(checker.Invalid)
	}
	return nil
}

func (r *reduction) deliverProgram(small *reducer.Result, rule string) error {
	o := r.CheckOptions()
	source, err := cprogram.Source(small.Run, rule, o)
	if err != nil {
		return err
	}
	if o.Contract = formats.Regular; checker.Check(r.cmd.Context(), r.output, o).Verdict != checker.Violation {
		return errors.New("a C program holds a target to the regular contract, which this run keeps: reduce it with --contract regular")
	}
	return r.writeProgram(source)
}

func (r *reduction) writeProgram(source []byte) error {
	f, err := os.OpenFile(r.program, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("--program takes a new file: %w", err)
	}
	_, err = f.Write(source)
	return errors.Join(err, f.Close())
}
