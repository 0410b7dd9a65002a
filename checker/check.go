package checker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stampede/stampede/checker/internal/block"
	"github.com/stampede/stampede/checker/internal/counter"
	"github.com/stampede/stampede/checker/internal/diagnose"
	"github.com/stampede/stampede/checker/internal/fixture"
	"github.com/stampede/stampede/checker/internal/injected"
	"github.com/stampede/stampede/checker/internal/keyed"
	"github.com/stampede/stampede/checker/internal/report"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
)

// Engine chooses how linearizability is decided.
type Engine string

// The engines.
const (
	// Auto searches small logs with porcupine, and orders long ones by their stamps.
	Auto Engine = "auto"
	// Porcupine searches every log.
	Porcupine Engine = "porcupine"
)

// The limits on searches that apply where Options sets none.
const (
	DefaultTimeout           = 30 * time.Second
	defaultMemoryBytes int64 = 1 << 30
)

// counterContract is what the Result of a counter names. Its bounds ask less than linearizability, which a pass must not claim.
const counterContract formats.Contract = "bounds"

// Options adjust a check. The zero value checks what the log's header asks for.
type Options struct {
	// Contract overrides the header of a block log.
	Contract formats.Contract
	Engine   Engine
	// Model and IndependentKeys describe a text history that has no header.
	Model           formats.Model
	IndependentKeys bool
	// AllowUnstable waives every rule that two reads agree. Beyond the relaxed
	// contract, that lets a block that the run has not written read differently each time.
	AllowUnstable bool
	// AllowUnzeroed excuses changes in blocks that the run has never written,
	// which thin storage makes if it is set not to zero new chunks.
	AllowUnzeroed bool
	// Timeout and MemoryBytes bound all the searches of one log together.
	Timeout     time.Duration
	MemoryBytes int64
	// Jobs is the number of cores to use, by default all.
	Jobs int
	// OnViolation is called once, from any goroutine, as soon as a violation is certain.
	OnViolation func()

	ignoreUnknownKeys bool
}

// Check decides the log at path, which may be in any form that formats reads.
func Check(ctx context.Context, path string, o Options) Result {
	f, err := os.Open(path)
	if err != nil {
		return refusal(path, err)
	}
	defer f.Close()
	// A kept log holds its verdict for good, though the rule on unknown keys has grown stricter.
	kept, err := fixture.Load(path)
	o.ignoreUnknownKeys = err == nil && kept.Verdict != string(Invalid)
	return CheckStream(ctx, path, f, o)
}

// CheckStream decides a log while it is still being written. A witness takes a
// second reading, so r is copied to a temporary file unless it is a regular
// file or some other io.ReaderAt that has the log from offset 0.
func CheckStream(ctx context.Context, name string, r io.Reader, o Options) Result {
	if err := o.validate(); err != nil {
		return refusal(name, err)
	}
	in, err := newInput(r, formats.ReadOptions{Model: o.Model, IndependentKeys: o.IndependentKeys, IgnoreUnknownKeys: o.ignoreUnknownKeys})
	if err != nil {
		return refusal(name, err)
	}
	defer in.Close()
	log, err := in.open()
	if err != nil {
		return refusal(name, err)
	}
	defer log.Close()

	header := log.Header()
	job := o.job(header)
	job.Log, log.onViolation = log, job.OnViolation
	job.Reopen = func() (formats.Reader, error) { return in.reopen(log.events) }
	decided, err := decider(header.Model)(ctx, job)
	if len(decided.Findings) > 0 {
		job.OnViolation()
		err = errors.Join(err, explain(ctx, job, header, decided.Findings))
	}
	died, diedErr := log.deaths.Findings(ctx, job.Reopen)
	if err = errors.Join(err, diedErr); len(died) > 0 {
		// That such a run tested little goes without saying.
		decided.Findings, decided.Reasons = append(died, decided.Findings...), nil
	}
	if len(decided.Findings) > 0 {
		err = errors.Join(err, injected.NoteLinks(ctx, job.Reopen, header, decided.Findings))
	}
	res := decided
	res.Log, res.Header, res.Model, res.Contract, res.Ops = name, header, header.Model, job.Contract, log.calls
	if res.Findings == nil {
		res.Findings = []Finding{}
	}
	if len(res.Findings) == 0 {
		res.Notes = log.notes
	}
	if conclude(&res, log, err); res.Verdict == Pass {
		res.NotTested = slices.Concat(res.NotTested, notTested(res), leftOff(res))
	}
	res.Notes = slices.Concat(log.ignoredKeys(), log.deaths.Ends(), res.Notes)
	return res
}

// explain adds what helps to understand findings, and is no part of their proof.
func explain(ctx context.Context, job result.Job, h formats.Header, findings []result.Finding) error {
	for i := range findings {
		findings[i].Page = report.Picture(findings[i].Page)
	}
	if h.Model != formats.ModelBlock {
		return nil
	}
	return diagnose.Attach(ctx, job.Reopen, h.Device, findings)
}

func (o Options) validate() error {
	switch {
	case !slices.Contains([]formats.Contract{"", formats.Relaxed, formats.Regular, formats.Linearizable}, o.Contract):
		return fmt.Errorf("there is no contract %.40q: choose relaxed, regular or linearizable", o.Contract)
	case o.Engine != "" && o.Engine != Auto && o.Engine != Porcupine:
		return fmt.Errorf("there is no engine %.40q: choose auto or porcupine", o.Engine)
	case o.Timeout < 0 || o.MemoryBytes < 0 || o.Jobs < 0:
		return errors.New("the timeout, the memory and the number of jobs cannot be negative")
	}
	return nil
}

func (o Options) job(h formats.Header) result.Job {
	job := result.Job{
		Contract:      formats.Linearizable,
		Engine:        result.Engine(cmp.Or(o.Engine, Auto)),
		AllowUnstable: o.AllowUnstable,
		AllowUnzeroed: o.AllowUnzeroed,
		Timeout:       cmp.Or(o.Timeout, DefaultTimeout),
		MemoryBytes:   cmp.Or(o.MemoryBytes, defaultMemoryBytes),
		Jobs:          cmp.Or(o.Jobs, runtime.GOMAXPROCS(0)),
		OnViolation:   func() {},
	}
	switch h.Model {
	case formats.ModelBlock:
		job.Contract = cmp.Or(o.Contract, h.Contract, job.Contract)
	case formats.ModelCounter:
		job.Contract = counterContract
	default:
	}
	if o.OnViolation != nil {
		job.OnViolation = sync.OnceFunc(o.OnViolation)
	}
	return job
}

func decider(m formats.Model) func(context.Context, result.Job) (result.Result, error) {
	switch m {
	case formats.ModelBlock:
		return block.Decide
	case formats.ModelCounter:
		return counter.Decide
	default:
		return keyed.Decide
	}
}

const cutReason = "the log is cut off, so its end was not checked: its recorder was killed or is still running, or the copy is incomplete"

// conclude derives the verdict from what the decider said and how the log ended.
func conclude(res *Result, log *tracked, deciderErr error) {
	var invalid bool
	reasons, unasked := log.aborts, log.deaths.Unasked()
	if log.stopped && len(res.Findings) > 0 {
		reasons = nil
	} else if unasked != "" && (len(reasons) == 0 || !strings.Contains(reasons[0], unasked)) {
		reasons = append(reasons, unasked+", which the run did not cause")
	}
	switch {
	case errors.Is(deciderErr, context.Canceled), errors.Is(deciderErr, context.DeadlineExceeded):
		reasons = append(reasons, "the check was interrupted")
	case deciderErr != nil:
		invalid, reasons = true, append(reasons, deciderErr.Error())
	case errors.Is(log.end, formats.ErrCut):
		reasons = append(reasons, cutReason)
	case log.end == nil:
		reasons = append(reasons, "the check ended before the log did")
	case !errors.Is(log.end, io.EOF):
		// That a damaged log also proves little is not worth saying.
		invalid, reasons, res.Reasons = true, append(reasons, log.end.Error()), nil
	}
	res.Reasons = append(reasons, res.Reasons...)
	switch {
	case len(res.Findings) > 0:
		res.Verdict = Violation
	case invalid:
		res.Verdict = Invalid
	case len(res.Reasons) > 0:
		res.Verdict, res.Title, res.Output = Inconclusive, cmp.Or(unasked, log.abortTitle, title.OfReason(res.Reasons[0])), log.deaths.LastOutput()
	default:
		res.Verdict = Pass
	}
}

// refusal is the Result of a log of which not even the header could be read.
func refusal(name string, err error) Result {
	res := Result{Log: name, Verdict: Invalid, Findings: []Finding{}, Reasons: []string{err.Error()}}
	if errors.Is(err, formats.ErrCut) {
		res.Verdict, res.Title = Inconclusive, title.OfReason(cutReason)
	}
	return res
}
