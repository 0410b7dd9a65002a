// Package diagnose goes from the proof of a block finding towards its cause.
//
// A witness is narrowed to one block, and leaves out the request that did the
// damage. This package restores the ranges, gives the damage's shape, and
// guesses at that request. Nothing here bears on a verdict.
package diagnose

import (
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// Attach fills in the Requests, Damage and Suspects of a block log's findings. It reads
// the log once, as far as the last of their witnesses.
func Attach(ctx context.Context, open reread.Open, d formats.Device, findings []result.Finding) error {
	var (
		rankings = make([]*ranking, len(findings))
		whole    = map[uint64]*formats.Operation{}
		lastRow  uint64
	)
	for i, f := range findings {
		for _, op := range f.Witness {
			whole[op.Call.ID], lastRow = nil, max(lastRow, op.CallRow, op.OutcomeRow)
		}
		if s, ok := newSymptom(f.Witness); ok {
			rankings[i] = newRanking(d, s, f.Witness)
		}
	}
	upToLast := func(_ *formats.Event, row uint64) reread.Choice {
		if row > lastRow {
			return reread.Stop
		}
		return reread.Take
	}
	err := reread.Select(ctx, open, upToLast, func(op *formats.Operation) bool {
		if _, wanted := whole[op.Call.ID]; wanted {
			whole[op.Call.ID] = reread.Keep(op)
		}
		for _, r := range rankings {
			if r != nil {
				r.consider(op)
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	for i := range findings {
		f := &findings[i]
		f.Requests = slices.Clone(f.Witness)
		for j, op := range f.Requests {
			if found := whole[op.Call.ID]; found != nil {
				f.Requests[j] = *found
			}
		}
		if rankings[i] != nil {
			damage, ok := newDamage(*f)
			if ok {
				f.Damage = damage.words(d)
			}
			f.Suspects = rankings[i].best(damage.blocks)
		}
	}
	return nil
}
