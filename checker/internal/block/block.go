// Package block decides logs of block devices, under any contract.
//
// One streaming pass does nearly all the work. The log is read again only for a
// witness, for a small log that porcupine should decide, or for blocks whose
// order the stamps leave open. Each stage is a package:
//
//	contract   the rules of docs/contracts.md, for one block
//	scan       the pass: routing, extents, cores and memory
//	order      the search for a linearization, where the pass found none
//	witness    the few operations that prove a violation, and their words
//	operation  what order and witness read again
//
// This package runs them, and says what a pass rests on and why there may be none.
package block

import (
	"context"
	"time"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/order"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/block/witness"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// byRegular is the engine of the regular and relaxed contracts, which need no order.
const byRegular = "regular"

var installed = order.Tuning{SmallOps: 2000, ExcerptOps: 2048}

type decider struct {
	job    result.Job
	tuning order.Tuning
	draw   bool
	config scan.Config
	*scan.Result
}

// Decide checks a log of the block model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	return (&decider{job: job, tuning: installed, draw: true}).decide(ctx)
}

func (d *decider) decide(ctx context.Context) (r result.Result, err error) {
	if err = d.scan(ctx); err != nil {
		return r, err
	}
	r.Evidence, r.Engine = d.evidence(), byRegular
	switch {
	case d.Violated():
		err = d.explain(ctx, &r)
	case d.OutOfMemory:
		r.Engine = ""
	case d.config.Atomic:
		err = d.decideOrder(ctx, &r)
	default:
		err = d.addAsides(ctx, &r)
	}
	if err == nil {
		var refused []result.Finding
		refused, err = d.refusedQuery(ctx)
		r.Findings = append(r.Findings, refused...)
	}
	if len(r.Findings) == 0 {
		r.Reasons = append(r.Reasons, d.untested()...)
	}
	return r, err
}

// scan makes the streaming pass. A read may have leaned on a write in flight
// that then failed; so if any did fail, it makes the pass again without them.
// It does so too if the map has released the target from first content that it did not keep to.
func (d *decider) scan(ctx context.Context) (err error) {
	j := &d.job
	d.config = scan.Config{
		Settings: contract.Settings{
			Header: j.Log.Header(), Atomic: j.Contract == formats.Linearizable, Relaxed: j.Contract == formats.Relaxed,
			AllowUnstable: j.AllowUnstable, AllowUnzeroed: j.AllowUnzeroed,
		},
		Jobs: j.Jobs, MemoryBytes: j.MemoryBytes, OnViolation: j.OnViolation,
	}
	if d.Result, err = scan.Run(ctx, j.Log, d.config); err != nil {
		return err
	}
	if d.Undefined && d.Violated() && d.config.MayWaiveFirstContent() {
		d.config.AllowUnzeroed = true
	} else if len(d.NewlyFailed) == 0 {
		return nil
	}
	log, err := j.Reopen()
	if err != nil {
		return err
	}
	defer log.Close()
	d.config.Failed = d.NewlyFailed
	d.Result, err = scan.Run(ctx, log, d.config)
	return err
}

func (d *decider) witnesses() *witness.Builder {
	return &witness.Builder{Job: d.job, Config: d.config, Scanned: d.Result, Draw: d.draw}
}

func (d *decider) linearize(ctx context.Context, timeout time.Duration, memoryBytes int64) (order.Answer, error) {
	o := order.Decider{Job: d.job, Settings: d.config.Settings, Scanned: d.Result, Tuning: d.tuning}
	return o.Decide(ctx, timeout, memoryBytes)
}

func (d *decider) explain(ctx context.Context, r *result.Result) (err error) {
	if r.Findings, err = d.witnesses().Findings(ctx); err != nil {
		return err
	}
	switch {
	case !d.config.Atomic:
		r.Linearizable = d.linearizableIfNotRegular()
	case r.Findings[0].Page != nil && (d.job.Engine == result.Porcupine || d.Calls <= d.tuning.SmallOps):
		// Porcupine has rejected the witness, which is enough.
		r.Engine = order.ByPorcupine
	default:
		r.Engine = order.ByStampOrder
	}
	return nil
}

func (d *decider) decideOrder(ctx context.Context, r *result.Result) error {
	a, err := d.linearize(ctx, d.job.Timeout, d.job.MemoryBytes)
	if err != nil {
		return err
	}
	if r.Engine = a.Engine; a.Undecided != "" {
		r.Reasons = []string{a.Undecided}
	}
	if a.Illegal == nil {
		return nil
	}
	d.job.OnViolation()
	f, err := d.witnesses().Disorder(ctx, a)
	if err == nil {
		r.Findings = []result.Finding{f}
	}
	return err
}
