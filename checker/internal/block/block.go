// Package block decides logs of block devices, under either contract.
//
// One streaming pass does nearly all the work. It splits ranges into extents of
// blocks that have had the same history, and keeps a cell for each: the writes
// that a read may still see, what is durable, and the order being built. The
// regular rules are applied there, and name the findings under both contracts,
// since a linearizable log meets them too. Memory follows the blocks touched and
// the operations in flight.
//
// The log is read again only for a witness, for a small log that porcupine
// should decide, or for blocks whose order the stamps leave open.
package block

import (
	"context"
	"time"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// tuning changes how a verdict is reached, never the verdict.
type tuning struct {
	// smallOps is the longest log that porcupine gets first.
	smallOps int64
	// excerptOps is how far back the search for a witness of disorder looks at first.
	excerptOps int
	draw       bool
}

var installed = tuning{smallOps: 2000, excerptOps: 2048, draw: true}

type decider struct {
	ctx    context.Context
	job    result.Job
	tuning tuning
	terms  *terms
	*scanned
}

// Decide checks a log of the block model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	reopen := job.Reopen
	job.Log, job.Reopen = onlyVolume(job.Log), func() (formats.Reader, error) {
		log, err := reopen()
		if err != nil {
			return nil, err
		}
		return onlyVolume(log), nil
	}
	return (&decider{ctx: ctx, job: job, tuning: installed}).decide()
}

func (d *decider) decide() (r result.Result, err error) {
	if d.scanned, err = d.scan(d.job.Jobs); err != nil {
		return r, err
	}
	r.Evidence, r.Engine = d.evidence(), byRegular
	switch {
	case len(d.suspects()) > 0:
		err = d.explainBreaches(&r)
	case d.outOfRoom:
		r.Engine = ""
	case d.terms.atomic:
		err = d.decideOrder(&r)
	default:
		r.Linearizable, err = d.alsoLinearizable()
	}
	if len(r.Findings) == 0 {
		r.Reasons = append(r.Reasons, d.gaps()...)
	}
	return r, err
}

// scan makes the streaming pass. A read may have leaned on a write in flight
// that then failed; so if any did fail, it makes the pass again without them.
func (d *decider) scan(jobs int) (*scanned, error) {
	pass := func(log formats.Reader, failed idSet) (*scanned, error) {
		d.terms = &terms{
			header: log.Header(), atomic: d.job.Contract != formats.Regular, allowUnstable: d.job.AllowUnstable,
			failed: failed, onViolation: d.job.OnViolation,
		}
		d.terms.roomBytes.Store(d.job.MemoryBytes)
		return scan(d.ctx, log, d.terms, jobs)
	}
	s, err := pass(d.job.Log, nil)
	if err != nil || len(s.failed) == 0 {
		return s, err
	}
	log, err := d.job.Reopen()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return pass(log, s.failed)
}

func (d *decider) explainBreaches(r *result.Result) (err error) {
	if r.Findings, err = d.findings(); err != nil {
		return err
	}
	switch {
	case !d.terms.atomic && d.refusedDiscard:
		// This is the one case in which regular asks for more than linearizable.
		r.Linearizable = "undecided"
	case !d.terms.atomic:
		r.Linearizable = "no"
	case r.Findings[0].Page != nil && (d.job.Engine == result.Porcupine || d.calls <= d.tuning.smallOps):
		// Porcupine has rejected the witness, which is enough.
		r.Engine = byPorcupine
	default:
		r.Engine = byStampOrder
	}
	return nil
}

func (d *decider) decideOrder(r *result.Result) error {
	o, err := d.linearize(d.job.Timeout, d.job.MemoryBytes)
	if err != nil {
		return err
	}
	if r.Engine = o.engine; o.undecided != "" {
		r.Reasons = []string{o.undecided}
	}
	if o.illegal == nil {
		return nil
	}
	d.job.OnViolation()
	f, err := d.orderFinding(o)
	if err == nil {
		r.Findings = []result.Finding{f}
	}
	return err
}

// alsoLinearizable answers a question that changes no verdict, so it gets little time unless porcupine was asked for.
func (d *decider) alsoLinearizable() (string, error) {
	const asideTime, asideBytes, asideOps = 500 * time.Millisecond, 128 << 20, 1 << 20
	timeout, memoryBytes := d.job.Timeout, d.job.MemoryBytes
	switch {
	case d.tears > 0 || len(d.disorder.first) > 0:
		return "no", nil
	case d.job.Engine == result.Porcupine:
	case len(d.unordered) > 0 && d.calls > asideOps:
		return "undecided", nil
	default:
		timeout, memoryBytes = min(timeout, asideTime), min(memoryBytes, asideBytes)
	}
	switch o, err := d.linearize(timeout, memoryBytes); {
	case o.illegal != nil:
		return "no", err
	case o.undecided != "" || err != nil:
		return "undecided", err
	}
	return "yes", nil
}

// witnessDecider takes a few operations as a log of their own.
func (d *decider) witnessDecider(ops []*operation) *decider {
	header, events := d.terms.header, formats.Events(plain(ops))
	w := &decider{ctx: d.ctx, job: d.job, tuning: d.tuning}
	w.job.Reopen = func() (formats.Reader, error) { return formats.NewEventReader(header, events, true), nil }
	w.job.Log, w.job.OnViolation, w.tuning.draw = formats.NewEventReader(header, events, true), func() {}, false
	return w
}
