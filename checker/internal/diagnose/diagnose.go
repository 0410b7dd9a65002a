// Package diagnose goes from the proof of a block finding towards its cause.
//
// A witness is narrowed to one block, and leaves out the request that did the
// damage. This package restores the ranges, gives the damage's shape, and
// guesses at that request. Nothing here bears on a verdict.
package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// maxStretches of damage are listed in a finding.
const maxStretches = 64

// Attach fills in the Requests, the damage and the Suspects of a block log's findings. It reads
// the log twice, as far as the last of their witnesses.
func Attach(ctx context.Context, open reread.Open, d formats.Device, findings []result.Finding) error {
	lastRow, err := restoreRanges(ctx, open, findings)
	if err != nil {
		return err
	}
	shapes, rankings := map[int]*shape{}, map[int]*ranking{}
	for i, f := range findings {
		damage, found := newDamage(f)
		if found {
			shapes[i] = &shape{damage: damage, onlyMissed: f.Rule == "not-durable" || damage.read.Call.Snapshot != 0}
		}
		// What loses a durable write is the flush or the crash, and the witness has both.
		if s, ok := newSymptom(f); ok && f.Rule != "not-durable" && f.Rule != "map-refused" {
			rankings[i] = newRanking(d, s, f.Witness, damage.blocks)
		}
	}
	upToLast := func(_ *formats.Event, row uint64) reread.Choice {
		if row > lastRow {
			return reread.Stop
		}
		return reread.Take
	}
	err = reread.Select(ctx, open, upToLast, func(op *formats.Operation) bool {
		for _, s := range shapes {
			s.consider(op)
		}
		for _, r := range rankings {
			r.consider(op)
		}
		return true
	})
	if err != nil {
		return err
	}
	for i, s := range shapes {
		s.attach(d, &findings[i])
	}
	for i, r := range rankings {
		findings[i].Suspects = r.best(findings[i])
	}
	return nil
}

// restoreRanges fills in the Requests, and returns the last row of any.
func restoreRanges(ctx context.Context, open reread.Open, findings []result.Finding) (lastRow uint64, _ error) {
	whole := map[uint64]*formats.Operation{}
	for _, f := range findings {
		for _, op := range f.Witness {
			whole[op.Call.ID], lastRow = nil, max(lastRow, op.CallRow, op.OutcomeRow)
		}
	}
	wanted := func(call *formats.Event, row uint64) reread.Choice {
		if _, wanted := whole[call.ID]; wanted {
			return reread.Take
		} else if row > lastRow {
			return reread.Stop
		}
		return reread.Skip
	}
	err := reread.Select(ctx, open, wanted, func(op *formats.Operation) bool {
		whole[op.Call.ID] = reread.Keep(op)
		return true
	})
	for i := range findings {
		f := &findings[i]
		f.Requests = slices.Clone(f.Witness)
		for j, op := range f.Requests {
			if found := whole[op.Call.ID]; found != nil {
				f.Requests[j] = *found
			}
		}
	}
	return lastRow, err
}

func (s *shape) attach(d formats.Device, f *result.Finding) {
	wrong := s.wrong()
	f.Damage = s.words(d, wrong)
	for _, e := range wrong[:min(len(wrong), maxStretches)] {
		f.Damaged = append(f.Damaged, result.Range{Block: e.start, Count: e.count()})
	}
	if f.Rule != "misdirected" && f.Rule != "corrupt" {
		return
	}
	if f.Destroyed = s.destroyed(); f.Destroyed != nil {
		call := f.Destroyed.Call
		f.Damage = strings.TrimPrefix(fmt.Sprintf("%s; that destroyed %s (%s), the last write to the block",
			f.Damage, describe.Name(formats.ModelBlock, call), describe.Place(d, call)), "; ")
	}
}

// damaged is the smallest extent that holds all of a finding's damage, or else its block.
func damaged(f result.Finding, block uint64) extent {
	if len(f.Damaged) == 0 {
		return extent{block, block + 1}
	}
	last := f.Damaged[len(f.Damaged)-1]
	return extent{f.Damaged[0].Block, last.Block + last.Count}
}
