package block

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// findings explains the breaches of the regular rules, one finding for each rule, earliest first.
func (d *decider) findings() ([]result.Finding, error) {
	proofs, err := d.prove(d.suspects())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(proofs, func(a, b *proof) int { return cmp.Compare(a.row, b.row) })
	rules := make([]string, len(proofs))
	for i, p := range proofs {
		d.reduce(p)
		rules[i] = d.rule(p)
	}
	// A write that is overwritten before anyone looks again only seems lost. Where
	// other misses turn out to be stale reads, that is the likelier story for all.
	allStale := slices.Contains(rules, ruleStale)

	var findings []result.Finding
	byRule, counted := map[string]*result.Finding{}, [breaches]bool{}
	for i, p := range proofs {
		if rule := rules[i]; byRule[rule] == nil && (rule != ruleLost || !allStale) {
			byRule[rule] = d.finding(p, rule)
		}
	}
	for i, p := range proofs {
		f := cmp.Or(byRule[rules[i]], byRule[ruleStale])
		blocks := []uint64{p.block}
		if f.Count++; !counted[p.breach] {
			// The occurrences that got no closer look go with the first.
			counted[p.breach] = true
			f.Count += uint64(d.found[p.breach].reads.size()) - uint64(len(d.found[p.breach].first))
			blocks = append(blocks, d.found[p.breach].blocks...)
		}
		for _, block := range blocks {
			if !slices.Contains(f.Blocks, block) {
				f.Blocks = append(f.Blocks, block)
			}
		}
	}
	for _, rule := range rules {
		if f := byRule[rule]; f != nil {
			findings = append(findings, *f)
			delete(byRule, rule)
		}
	}
	return findings, nil
}

func (d *decider) finding(p *proof, rule string) *result.Finding {
	return &result.Finding{
		Rule: rule, Summary: d.summary(p, rule), Notes: d.notes(p, rule),
		Witness: plain(p.witness), Blocks: []uint64{p.block}, Page: d.picture(p.witness, p.block),
	}
}

// orderFinding explains a history that meets the regular rules but has no legal order.
func (d *decider) orderFinding(o ordering) (result.Finding, error) {
	budget := search.NewBudget(d.ctx, d.job.Timeout, d.job.MemoryBytes)
	ctx, cancel := context.WithTimeout(d.ctx, d.job.Timeout)
	defer cancel()
	small := o.illegal.Shrink(ctx, budget)
	var ids []uint64
	for _, op := range small.Ops {
		if op.Kind == linearize.Outage {
			ids = append(ids, d.outages[op.ID].ids...)
		} else {
			ids = append(ids, op.ID)
		}
	}
	known, err := d.fetch(ids)
	if err != nil {
		return result.Finding{}, err
	}
	var witness []*operation
	for _, op := range known {
		witness = append(witness, op.narrow(o.illegal.block))
	}
	witness = inCallOrder(witness...)
	if o.engine != byPorcupine && small.Accepted(budget) {
		return result.Finding{}, errors.New(o.engine + " and porcupine disagree about this log, which is a bug in Stampede: please report it")
	}

	// With the other writes gone, the reads may be at rest. The name has to be the one that the witness gets by itself.
	alone := d.witnessDecider(witness)
	if alone.scanned, err = alone.scan(1); err != nil {
		return result.Finding{}, err
	}
	f := result.Finding{Rule: ruleStale, Summary: orderSummary(witness, o.illegal.block)}
	if len(alone.suspects()) > 0 {
		named, err := alone.findings()
		if err != nil {
			return result.Finding{}, err
		}
		f.Rule = named[0].Rule
	}
	f.Witness, f.Blocks, f.Page = plain(witness), o.blocks[:min(len(o.blocks), maxSuspects)], d.draw(small)
	f.Count = uint64(max(d.disorder.reads.size(), int64(len(o.blocks))))
	f.Notes = append(d.connectionNotes(witness), "only linearizability is broken: the regular contract, which is all that most block devices give, allows this")
	return f, nil
}
