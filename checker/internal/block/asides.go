package block

import (
	"context"
	"time"

	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// addAsides says which stricter contracts a log without a violation meets too.
func (d *decider) addAsides(ctx context.Context, r *result.Result) (err error) {
	if d.config.Relaxed && !d.config.AllowUnstable {
		r.Stable, err = d.alsoStable(ctx)
	}
	switch {
	case err != nil:
	case r.Stable == "no":
		r.Linearizable = d.linearizableIfNotRegular()
	default:
		r.Linearizable, err = d.alsoLinearizable(ctx)
	}
	return err
}

// alsoStable says whether a relaxed log is regular. The scan has compared the reads at rest,
// but has let none rule out a survivor of a crash, so a log with a crash takes another.
func (d *decider) alsoStable(ctx context.Context) (string, error) {
	if d.Unstable {
		return "no", nil
	}
	if len(d.Outages) == 0 {
		return "yes", nil
	}
	log, err := d.job.Reopen()
	if err != nil {
		return "", err
	}
	defer log.Close()
	regular := d.config
	regular.Relaxed, regular.OnViolation = false, nil
	switch again, err := scan.Run(ctx, log, regular); {
	case again.Violated():
		return "no", err
	case again.OutOfMemory || err != nil:
		return "undecided", err
	}
	return "yes", nil
}

func (d *decider) linearizableIfNotRegular() string {
	if d.Of(formats.Discard).Replied > 0 {
		// This is the one case in which regular asks for more than linearizable.
		return "undecided"
	}
	return "no"
}

// alsoLinearizable answers a question that changes no verdict, so it gets little time unless porcupine was asked for.
func (d *decider) alsoLinearizable(ctx context.Context) (string, error) {
	const asideTime, asideBytes, asideOps = 500 * time.Millisecond, 128 << 20, 1 << 20
	timeout, memoryBytes := d.job.Timeout, d.job.MemoryBytes
	switch {
	case d.Tears > 0 || len(d.Disorder.First) > 0:
		return "no", nil
	case d.job.Engine == result.Porcupine:
	case len(d.Unordered) > 0 && d.Calls > asideOps:
		return "undecided", nil
	default:
		timeout, memoryBytes = min(timeout, asideTime), min(memoryBytes, asideBytes)
	}
	switch a, err := d.linearize(ctx, timeout, memoryBytes); {
	case a.Illegal != nil:
		return "no", err
	case a.Undecided != "" || err != nil:
		return "undecided", err
	}
	return "yes", nil
}
