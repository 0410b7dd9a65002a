package deaths

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// maxInFlight bounds the witness of a death.
const maxInFlight = 64

// Findings reads the log again for each, to say what was in flight.
func (n *Notes) Findings(ctx context.Context, open reread.Open) (findings []result.Finding, err error) {
	for _, g := range n.groups {
		d := g.note.Detail
		f := result.Finding{Rule: g.rule(), Title: d.Data, Count: g.count, Output: lines(d.Text), Note: &g.note, NoteRow: g.row}
		switch f.Rule {
		case "":
			continue
		case RequestLost:
			if f.Witness, err = overtaken(ctx, open, g.row); f.Witness == nil {
				break
			}
			noun := describe.Noun(f.Witness[0].Call.Op)
			f.Title = "a " + noun + " was never answered"
			f.Summary = fmt.Sprintf("a %s was not answered in %s, with no fault on, though a later one on its path was; if it may take that long, raise --io-timeout",
				noun, describe.Duration(time.Duration(g.note.Value)))
		default:
			f.Summary = map[string]string{ServerDied: "the server died: ", KernelBug: "the guest's kernel reported a bug: "}[f.Rule] + describe.Text(d.Data, 200)
			if f.Witness, err = inFlight(ctx, open, g.row); len(f.Witness) > 0 {
				f.Notes = []string{"these requests were in flight, and need not be the cause"}
			}
		}
		if f.Summary != "" {
			findings = append(findings, f)
		}
		if err != nil {
			break
		}
	}
	return findings, err
}

// before visits the operations called before a row, as they were at that row.
func before(ctx context.Context, open reread.Open, row uint64, visit func(formats.Operation)) error {
	choose := func(_ *formats.Event, at uint64) reread.Choice {
		if at > row {
			return reread.Stop
		}
		return reread.Take
	}
	return reread.Select(ctx, open, choose, func(op *formats.Operation) bool {
		seen := *op
		if seen.OutcomeRow > row {
			seen.Outcome, seen.OutcomeRow = formats.Event{}, 0
		}
		visit(seen)
		return true
	})
}

// inFlight lists the requests to the last server that had no answer at a row.
func inFlight(ctx context.Context, open reread.Open, row uint64) ([]formats.Operation, error) {
	ops := []formats.Operation{}
	err := before(ctx, open, row, func(op formats.Operation) {
		unanswered := op.Outcome.Phase == 0 || op.Outcome.Phase == formats.Unknown && op.Outcome.Flags&formats.Replied == 0
		switch {
		case !describe.FromClient(op.Call.Op) && op.Call.Op != formats.Crash && op.Outcome.Phase == formats.OK:
			ops = ops[:0]
		// The read of a snapshot makes no sense without the action that took it.
		case describe.FromClient(op.Call.Op) && op.Call.Snapshot == 0 && unanswered:
			ops = append(ops[max(len(ops)+1-maxInFlight, 0):], *reread.Keep(&op))
		}
	})
	slices.SortFunc(ops, func(a, b formats.Operation) int { return cmp.Compare(a.CallRow, b.CallRow) })
	return ops, err
}

// overtaken returns the oldest request without an outcome at a row, and the
// last one of its kind on its path that succeeded, if that was called later.
func overtaken(ctx context.Context, open reread.Open, row uint64) ([]formats.Operation, error) {
	type kind struct {
		op   formats.Op
		path uint16
	}
	var lost *formats.Operation
	answered := map[kind]*formats.Operation{}
	err := before(ctx, open, row, func(op formats.Operation) {
		switch {
		case !describe.FromClient(op.Call.Op) || op.Call.Snapshot > 0:
		case op.Outcome.Phase == formats.OK:
			answered[kind{op.Call.Op, op.Call.Path}] = reread.Keep(&op)
		case op.Outcome.Phase == 0 && (lost == nil || op.CallRow < lost.CallRow):
			lost = reread.Keep(&op)
		}
	})
	if lost == nil {
		return nil, err
	}
	later := answered[kind{lost.Call.Op, lost.Call.Path}]
	if later == nil || later.CallRow < lost.CallRow {
		return nil, err
	}
	return []formats.Operation{*lost, *later}, err
}
