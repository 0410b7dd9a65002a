package block

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/checker/internal/block/order"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// settings are one way to decide a story.
type settings struct {
	contract formats.Contract
	engine   result.Engine
	tuning   order.Tuning
	jobs     int
	// The waivers.
	unstable, unzeroed bool
}

var (
	// stampOrder never takes the short cut for small logs, and looks back only a few operations for a witness.
	stampOrder   = settings{contract: formats.Linearizable, engine: result.Auto, tuning: order.Tuning{ExcerptOps: 2}}
	searchAll    = settings{contract: formats.Linearizable, engine: result.Porcupine, tuning: order.Tuning{ExcerptOps: 2}}
	regularRules = settings{contract: formats.Regular, engine: result.Auto, tuning: order.Tuning{ExcerptOps: 2}}
	relaxedRules = settings{contract: formats.Relaxed, engine: result.Auto, tuning: order.Tuning{ExcerptOps: 2}}
	asInstalled  = settings{contract: formats.Linearizable, engine: result.Auto, tuning: installed, jobs: 2}
)

func (s settings) decider(h formats.Header, events []formats.Event) *decider {
	reopen := func() (formats.Reader, error) { return formats.NewEventReader(h, events, true), nil }
	return &decider{tuning: s.tuning, job: result.Job{
		Log: formats.NewEventReader(h, events, true), Reopen: reopen, Contract: s.contract, Engine: s.engine,
		Timeout: 5 * time.Minute, MemoryBytes: 1 << 30, Jobs: max(s.jobs, 1), OnViolation: func() {},
		AllowUnstable: s.unstable, AllowUnzeroed: s.unzeroed,
	}}
}

// decide also holds every result to what must be true of all.
func (s settings) decide(t *testing.T, seed uint64, st story) (result.Result, *decider) {
	t.Helper()
	d := s.decider(st.header, st.events())
	alarmed := false
	if s.jobs <= 1 {
		d.job.OnViolation = func() { alarmed = true }
	}
	r, err := d.decide(t.Context())
	switch {
	case err != nil:
		t.Fatalf("seed %d: %v\n%v", seed, err, st)
	case d.Unconfirmed > 0:
		t.Fatalf("seed %d: an order failed its replay\n%v", seed, st)
	case alarmed && len(r.Findings) == 0:
		t.Fatalf("seed %d: a violation was announced, but not found\n%v", seed, st)
	case slices.ContainsFunc(r.Reasons, func(reason string) bool { return strings.Contains(reason, "undecided") }):
		t.Fatalf("seed %d: %v\n%v", seed, r.Reasons, st)
	}
	return r, d
}

// wantWitness requires that a finding's witness, as a log of its own, breaks the same rule.
func (s settings) wantWitness(t *testing.T, seed uint64, st story, f result.Finding) {
	t.Helper()
	again, err := s.decider(st.header, formats.Events(f.Witness)).decide(t.Context())
	if err != nil || !slices.ContainsFunc(again.Findings, func(g result.Finding) bool { return g.Rule == f.Rule }) {
		t.Fatalf("seed %d, %+v: the witness of %v gives %v, %v\n%v", seed, s, summaries([]result.Finding{f}), summaries(again.Findings), err, st)
	}
}

// summaries gives each finding's rule and words, and the times at which its witness was called.
func summaries(findings []result.Finding) (all []string) {
	for _, f := range findings {
		var calls []int64
		for _, op := range f.Witness {
			calls = append(calls, op.Call.TimeNs)
		}
		all = append(all, fmt.Sprint(f.Rule, ": ", f.Summary, " ", calls))
	}
	return all
}
