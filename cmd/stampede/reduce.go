package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/bundle"
	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/cprogram"
	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/cmd/internal/version"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

// A reduction is one `stampede reduce`.
type reduction struct {
	*live
	rule, program, bundle string
	limit                 time.Duration
	replays               int
}

// reductionFacts are what the JSON says of a reduction.
type reductionFacts struct {
	// Reduced says that a few requests are left, and that they fail.
	Reduced bool `json:"reduced"`
	// Requests include the Actions. Faults are those injected at fixed places.
	Requests int `json:"requests"`
	Actions  int `json:"actions"`
	Faults   int `json:"faults"`
	Tries    int `json:"tries"`
}

func reduceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reduce LOG (-o SMALL | --bundle DIR)",
		GroupID: groupTest,
		Short:   "Cut a failing run down to a few requests that still fail on the target",
		Long: `Replay ever smaller parts of a failing block log against the target, until a few requests,
actions and injected faults are left that still show the same bug. Write those as a log that replays,
as a C program, or as a folder to attach to a bug report. Ctrl-C writes the best so far.
The target and its commands come from the flags, as for replay.

The exit code is 0 if the failure came back, and 3 if it did not.`,
		Example: `  stampede reduce failure.arrows.zst --target mem --fault zero-spill -o small.arrows.zst
  stampede reduce failure.arrows.zst --target 'nbd+unix:///?socket=s' --overwrite --bundle bug \
      --server 'qemu-nbd -t -k $PWD/s d.qcow2' --reset-cmd 'qemu-img create -q -f qcow2 d.qcow2 1G'`,
		Args: arguments(1, 1, "one log"),
	}
	r := &reduction{replays: 10}
	flags := cmd.Flags()
	flags.Var(positive[time.Duration]{&r.limit, time.ParseDuration}, "time", "the `TIME` allowed for the search (default 2m, and with a guest 15m)")
	flags.Lookup("time").DefValue = ""
	flags.StringVar(&r.program, "program", "", "also write the run as a C program to this new `FILE`")
	flags.StringVar(&r.bundle, "bundle", "", "write all that a bug report needs, with the commands whole, to this new `DIR`")
	flags.StringVar(&r.rule, "rule", "", "the `NAME` of the finding to reduce (default the first that comes back)")
	flags.Var(positive[int]{&r.replays, strconv.Atoi}, "repeat", "measure the result with `N` replays")
	r.live = bindLive(cmd, spec.Replay, func(ctx context.Context, _ *live, args []string) error { return r.run(ctx, args[0]) })
	flags.Lookup("output").Usage = "write the reduced run to this new `FILE`: NAME.arrows.zst or NAME.jsonl"
	cmd.MarkFlagsOneRequired("output", "bundle")
	return cmd
}

// probe finds out before the reduction what would be refused after it.
func (r *reduction) probe() error {
	for _, path := range []string{r.output, r.program, r.bundle} {
		if path != "" {
			r.Outputs = append(r.Outputs, path)
		}
	}
	if r.bundle != "" {
		if err := bundle.Prepare(r.bundle); err != nil {
			return fmt.Errorf("--bundle: %w", err)
		}
		if inside := filepath.Join(r.bundle, bundle.LogName); r.output == "" || sameFile(r.output, inside) {
			r.output = inside
		}
	}
	switch {
	case r.program == "":
	case sameFile(r.output, r.program):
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

// original checks the log, and keeps the findings that may be reduced.
func (r *reduction) original(path string) (checker.Result, error) {
	log, err := session.OpenToReplay(path)
	if err != nil {
		return checker.Result{}, err
	}
	_ = log.Close() // It was only to be refused early, and each search reads it anew.
	original := checker.Check(r.cmd.Context(), path, r.CheckOptions())
	switch {
	case original.Model != formats.ModelBlock:
		return original, fmt.Errorf("only a block device's log can be reduced, and this one has the %s model: `stampede shrink` gives its witness", original.Model)
	case original.Verdict != checker.Violation:
		return original, errors.Join(checker.WriteText(r.cmd.ErrOrStderr(), original), errors.New("there is no violation to reduce"))
	case r.rule == "":
		return original, nil
	}
	finding, err := pickFinding(original.Findings, r.rule)
	original.Findings = []checker.Finding{finding}
	return original, err
}

func (r *reduction) run(ctx context.Context, path string) error {
	began := time.Now()
	r.Inputs, r.Progress = append(r.Inputs, path), nil
	original, err := r.original(path)
	if err != nil {
		return err
	} else if err := r.probe(); err != nil {
		return err
	}
	reports, err := r.reports.start(r.cmd, false)
	if err != nil {
		return err
	}
	if r.limit == 0 {
		if r.limit = 2 * time.Minute; r.Run.InGuest() || spec.NeedsInitiator(r.Run.Target) {
			r.limit = 15 * time.Minute
		}
	}
	// What the run was kept out of is no place for its tries, or its program.
	s, device := original.Header.Settings, original.Header.Device
	if r.Run.OffsetBytes+r.Run.LengthBytes == 0 && s.ReducedFrom == "" && s.LengthBytes > 0 && s.LengthBytes+device.BlockBytes <= device.SizeBytes {
		r.Run.OffsetBytes, r.Run.LengthBytes = s.OffsetBytes, s.LengthBytes
	}

	reports.note("Reducing %d operations, for up to %v.", original.Ops, r.limit)
	shown := -1
	small, err := reducer.Reduce(ctx, reducer.Options{
		Open: func() (formats.Reader, error) { return session.OpenToReplay(path) }, Findings: original.Findings, AnyRule: r.rule == "",
		Replay: r.Send, Check: r.CheckOptions(), Time: r.limit - time.Since(began), Replays: r.replays, List: r.bundle != "",
		Progress: func(requests, tries int) {
			if requests != shown {
				reports.note("%6.1f s, try %d: %d requests still fail", time.Since(began).Seconds(), tries, requests)
			}
			shown = requests
		},
	})
	switch {
	case errors.Is(err, reducer.ErrGone):
		return r.giveUp(ctx, reports, original, small)
	case small.Finding.Rule == "":
		return err
	case err != nil:
		complain(r.cmd, fmt.Errorf("the reduction ended early: %w", err))
	}
	return r.deliver(ctx, reports, original, small)
}

// giveUp writes no reduced run. A bundle still gets the whole log.
func (r *reduction) giveUp(ctx context.Context, reports *reporter, original checker.Result, small reducer.Result) error {
	gone := checker.Result{Log: original.Log, Verdict: checker.Inconclusive, Model: original.Model, Contract: original.Contract, Ops: original.Ops}
	gone.Reasons = []string{fmt.Sprintf("the failure did not come back in %d tries, of which %d sent the whole log; "+
		"give the flags of the failing run, a --reset-cmd if the bug needs a new image, or more --time", small.Tries, small.Replays)}
	reports.add(checked{Result: gone, Replays: &replayCount{Made: small.Replays}, Reduction: &reductionFacts{Requests: int(original.Ops), Tries: small.Tries}})
	if r.bundle != "" {
		small.Finding = original.Findings[0]
		reports.try("--bundle", r.writeBundle(ctx, reports, original, small))
	}
	return reports.finish()
}

// writeRun writes the reduced run, or else the whole log, with the count of its failures.
func (r *reduction) writeRun(path string, original checker.Result, small reducer.Result) error {
	log, err := session.OpenToReplay(original.Log)
	if len(small.Ops) > 0 && err == nil {
		var encoded []byte
		encoded, err = small.Encode()
		if err = errors.Join(err, log.Close()); err == nil {
			log, err = formats.NewLogReader(bytes.NewReader(encoded))
		}
	}
	if err != nil {
		return err
	}
	defer log.Close()
	h := log.Header()
	h.Settings.Replays, h.Settings.FailedReplays = small.Replays, small.Failed
	if err := writeLog(r.cmd, path, session.WithHeader(log, h)); !errors.Is(err, formats.ErrCut) {
		return err
	}
	return nil
}

// deliver writes the reduced run, its reports, its program and its bundle.
func (r *reduction) deliver(ctx context.Context, reports *reporter, original checker.Result, small reducer.Result) error {
	if err := r.writeRun(r.output, original, small); err != nil {
		return err
	}
	c := r.checked(checker.Check(r.cmd.Context(), r.output, r.CheckOptions()))
	facts := &reductionFacts{Reduced: small.Reduced(), Requests: len(small.Requests()), Actions: small.Actions(), Faults: small.Faults(), Tries: small.Tries}
	if len(small.Ops) == 0 {
		facts.Requests = int(original.Ops)
	}
	c.Replays, c.Reduction = &replayCount{Made: small.Replays, Failed: small.Failed}, facts
	reports.add(c)
	reports.writeSummaries()
	reports.conclude("Wrote %s: %s", r.output, summary(original, small))
	if r.bundle != "" {
		reports.try("--bundle", r.writeBundle(ctx, reports, c.Result, small))
	}
	if r.program != "" {
		source, err := r.source(c.Result, small)
		if err == nil {
			err = r.writeProgram(source)
		}
		if err != nil {
			return fmt.Errorf("--program: %w", err)
		}
		reports.conclude("Wrote %s: build it with cc -pthread, and give it a target whose data it may destroy.", r.program)
	}
	if reports.failed {
		return verdictError(checker.Invalid)
	}
	return nil
}

// summary says how long a result is, and how often it fails.
func summary(original checker.Result, small reducer.Result) string {
	size := fmt.Sprintf("the whole log, with %d operations", original.Ops)
	if len(small.Ops) > 0 {
		size = fmt.Sprintf("%s, which a replay sends for %s", plural(len(small.Requests()), "request"), plural(small.Recipe.Rounds, "round"))
	}
	if small.Recipe.Places > 1 {
		size += fmt.Sprintf(" at %d places", small.Recipe.Places)
	}
	measured := fmt.Sprintf("It failed in %d of %d replays", small.Failed, small.Replays)
	if small.Replays == 0 {
		measured = "No time was left to measure how often it fails"
	}
	if !small.Reduced() {
		size += ". That is NOT reduced, and more --time may help"
	}
	return fmt.Sprintf("%s. %s, of %d tries in all.", size, measured, small.Tries)
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func (r *reduction) writeBundle(ctx context.Context, reports *reporter, result checker.Result, small reducer.Result) error {
	if log := filepath.Join(r.bundle, bundle.LogName); result.Log != log {
		if err := r.writeRun(log, result, small); err != nil {
			return err
		}
	}
	b := bundle.Bundle{
		Run: r.Run, Result: result, Finding: small.Finding, Summary: summary(result, small), Version: version.String(),
		Replays: passesNeeded(formats.Settings{Replays: small.Replays, FailedReplays: small.Failed}),
		Listing: small.Listing, NeedsStorage: small.NeedsStorage(), NeedsFaults: small.Faults() > 0,
	}
	if small.Reduced() {
		b.Steps = small.Steps()
	}
	b.Program, b.NoProgram = r.source(result, small)
	tried, err := b.Write(ctx, r.bundle)
	if err == nil {
		reports.conclude("Wrote %s. %s It holds your commands whole: read them before you share it.", r.bundle, tried)
	}
	return err
}

func (r *reduction) source(result checker.Result, small reducer.Result) ([]byte, error) {
	source, err := cprogram.Source(small.Run, small.Finding.Rule, r.Run)
	if err != nil || result.Contract != formats.Linearizable {
		return source, err
	}
	o := r.CheckOptions()
	if o.Contract = formats.Regular; checker.Check(r.cmd.Context(), result.Log, o).Verdict != checker.Violation {
		return nil, errors.New("a C program holds a target to the regular contract, which this run keeps: reduce it with --contract regular")
	}
	return source, nil
}

func (r *reduction) writeProgram(source []byte) error {
	f, err := os.OpenFile(r.program, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("--program takes a new file: %w", err)
	}
	_, err = f.Write(source)
	return errors.Join(err, f.Close())
}
