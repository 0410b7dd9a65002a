// Package witness turns what a scan accused into findings.
//
// The scan keeps little more than IDs. This package reads the log again for the
// operations that bear on each accusation, and reduces them to a few that, as a
// log of their own, break the same rule. Nothing here changes a verdict.
package witness

import (
	"cmp"
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

type op = operation.Op

// Builder holds what is known of one log.
type Builder struct {
	Job     result.Job
	Config  scan.Config
	Scanned *scan.Result
	// Draw asks for porcupine's pictures.
	Draw bool
}

// Findings explains what the scan found, with one finding for each rule, earliest first.
func (b *Builder) Findings(ctx context.Context) ([]result.Finding, error) {
	proofs, torn, err := b.prove(ctx)
	if err != nil {
		return nil, err
	}
	rules := make([]contract.Rule, len(proofs))
	for i, p := range proofs {
		b.reduce(ctx, p)
		rules[i] = b.Config.Name(&p.Violation, p.circumstances())
	}
	// A write that is overwritten before anyone looks again only seems lost. Where
	// other misses turn out to be stale reads, that is the likelier story for all.
	allStale := slices.Contains(rules, contract.Stale)

	byRule, counted := map[contract.Rule]*result.Finding{}, map[*contract.Breach]bool{}
	for i, p := range proofs {
		if rule := rules[i]; byRule[rule] == nil && (rule != contract.Lost || !allStale) {
			if byRule[rule], err = b.finding(ctx, p, rule); err != nil {
				return nil, err
			}
		}
	}
	for i, p := range proofs {
		f := cmp.Or(byRule[rules[i]], byRule[contract.Stale])
		f.Count++
		addBlocks(f, p.Block)
		if all := b.Scanned.Found(p.Breach); !counted[p.Breach] {
			// The occurrences that got no closer look go with the first.
			counted[p.Breach] = true
			f.Count += uint64(all.Reads.Size()) - uint64(len(all.First))
			addBlocks(f, all.Blocks...)
		}
	}
	var findings []result.Finding
	for _, rule := range rules {
		if f := byRule[rule]; f != nil {
			findings = append(findings, *f)
			delete(byRule, rule)
		}
	}
	if len(torn) > 0 {
		findings = append(findings, b.tornFinding(ctx, torn))
	}
	return findings, nil
}

func addBlocks(f *result.Finding, blocks ...uint64) {
	for _, block := range blocks {
		if !slices.Contains(f.Blocks, block) {
			f.Blocks = append(f.Blocks, block)
		}
	}
}

func (b *Builder) finding(ctx context.Context, p *proof, rule contract.Rule) (*result.Finding, error) {
	notes, err := b.notes(ctx, p, rule)
	return &result.Finding{
		Rule: string(rule), Summary: b.summary(p, rule), Notes: notes,
		Witness: operation.Plain(p.witness), Blocks: []uint64{p.Block}, Page: b.picture(ctx, p.witness, p.Block),
	}, err
}

// alone scans a few operations as a log of their own.
func (b *Builder) alone(ctx context.Context, ops []*op) (*Builder, error) {
	events := formats.Events(operation.Plain(ops))
	open := func() formats.Reader { return formats.NewEventReader(b.Config.Header, events, true) }
	w := &Builder{Job: b.Job, Config: scan.Config{Settings: b.Config.Settings, MemoryBytes: b.Config.MemoryBytes}}
	w.Job.Reopen = func() (formats.Reader, error) { return open(), nil }
	for i, op := range ops {
		if op.Outcome.Phase == formats.Fail && contract.Changes(op.Call.Op) {
			w.Config.Failed.Add(uint64(i))
		}
	}
	var err error
	w.Scanned, err = scan.Run(ctx, open(), w.Config)
	return w, err
}
