package witness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/order"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// Disorder explains a history that meets the regular rules but has no legal order.
func (b *Builder) Disorder(ctx context.Context, a order.Answer) (f result.Finding, err error) {
	budget, block := search.NewBudget(ctx, b.Job.Timeout, b.Job.MemoryBytes), a.Illegal.Block
	shrinking, cancel := context.WithTimeout(ctx, b.Job.Timeout)
	defer cancel()
	small := a.Illegal.Shrink(shrinking, budget)
	var ids []uint64
	for _, o := range small.Ops {
		if o.Kind == linearize.Outage {
			ids = append(ids, b.Scanned.Outages[o.ID].IDs...)
		} else {
			ids = append(ids, o.ID)
		}
	}
	known, err := operation.Fetch(ctx, b.Job.Reopen, ids)
	if err != nil {
		return f, err
	}
	var witness []*op
	for _, o := range known {
		witness = append(witness, o.Narrow(block))
	}
	witness = operation.InCallOrder(witness...)
	if a.Engine != order.ByPorcupine && small.Accepted(budget) {
		return f, errors.New(a.Engine + " and porcupine disagree about this log, which is a bug in Stampede: please report it")
	}

	// With the other writes gone, the reads may be at rest. The name has to be the one that the witness gets by itself.
	alone, err := b.alone(ctx, witness)
	if err != nil {
		return f, err
	}
	f = result.Finding{Rule: string(contract.Stale), Summary: b.disorderSummary(witness, block)}
	if alone.Scanned.Violated() {
		named, err := alone.Findings(ctx)
		if err != nil {
			return f, err
		}
		f.Rule = named[0].Rule
	}
	f.Witness, f.Blocks, f.Page = operation.Plain(witness), a.Blocks[:min(len(a.Blocks), scan.MaxAccusations)], b.draw(ctx, small)
	f.Count = uint64(max(b.Scanned.Disorder.Reads.Size(), int64(len(a.Blocks))))
	f.Notes = append(b.pathNotes(witness, contract.Rule(f.Rule)),
		"only linearizability is broken: the regular contract, which is all that most block devices give, allows this")
	return f, nil
}

func (b *Builder) disorderSummary(witness []*op, block uint64) string {
	var last *op
	for _, o := range witness {
		if contract.Observes(o.Call.Op) {
			last = o
		}
	}
	return fmt.Sprintf("%s, but no order of these %d operations fits both their times and what each read saw", b.reading(last, block), len(witness))
}

// picture returns porcupine's page of a witness, if porcupine rejects it too.
func (b *Builder) picture(ctx context.Context, witness []*op, block uint64) []byte {
	if slices.ContainsFunc(witness, func(o *op) bool { return o.Call.Op == formats.Crash || o.Call.Op == formats.Action }) {
		return nil
	}
	h := order.NewHistory(&b.Config.Settings, block)
	for _, o := range witness {
		if o.Covers(block) {
			h.Add(o, o.Saw(block).Run, nil)
		}
	}
	return b.draw(ctx, h.History)
}

func (b *Builder) draw(ctx context.Context, h linearize.History) []byte {
	if !b.Draw || !h.Rejected(search.NewBudget(ctx, b.Job.Timeout, b.Job.MemoryBytes)) {
		return nil
	}
	return h.Picture()
}
