// Package counter decides logs of increments and read-dependent inserts, in
// one pass and with no search.
//
// It assumes nothing about how a server orders concurrent work. It does
// assume that a statement sees what was acknowledged before it was sent. An
// attempt with an unknown outcome, or with none, may take effect at any time
// after its call, or never, so every prefix of a legal log is legal.
//
// The pass remembers the calls in flight, one bit for each recent total, and
// the newest generations of inserts. Of a violation it keeps only operation
// IDs: the witness comes from reading the log again.
package counter

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// Decide checks a log of the counter model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	found := &breaches{onFirst: job.OnViolation}
	p := newPass(found, job.Log.Header())
	if err := eachEvent(ctx, job.Log, p.add); err != nil {
		return result.Result{}, err
	}
	p.bounds.finish()

	r := result.Result{Engine: "bounds", Evidence: p.evidence(), Reasons: p.tallies.gaps()}
	for _, b := range found.list {
		finding, err := rereader{ctx, job.Reopen}.explain(b)
		if err != nil {
			return result.Result{}, fmt.Errorf("reading the log again for a witness of %s: %w", b.rule, err)
		}
		finding.Notes = append(finding.Notes, hints(b.rule, job.Log.Header())...)
		r.Findings = append(r.Findings, finding)
	}
	if len(r.Findings) > 0 {
		r.Reasons = nil
	}
	return r, nil
}

type pass struct {
	bounds  *bounds
	inserts *inserts
	tallies *tallies
}

func newPass(found *breaches, h formats.Header) pass {
	return pass{newBounds(found), newInserts(found, h), newTallies(found)}
}

func (p pass) add(e *formats.Event, _ uint64) (err error) {
	p.tallies.add(e)
	switch isInsert := e.Op == formats.Insert || e.Op == formats.Scan; {
	case isInsert && e.Phase == formats.Call:
		err = p.inserts.call(e)
	case isInsert:
		p.inserts.outcome(e)
	case e.Phase == formats.Call:
		err = p.bounds.call(e)
	default:
		err = p.bounds.outcome(e)
	}
	if err != nil {
		return fmt.Errorf("operation %d of client %d: %w", e.ID, e.Client, err)
	}
	return nil
}

func (p pass) evidence() []result.Figure {
	figures := p.tallies.outcomes()
	if p.tallies.calls[formats.Increment]+p.tallies.calls[formats.Read] > 0 {
		figures = append(figures, p.bounds.figures()...)
	}
	if p.tallies.calls[formats.Insert] > 0 {
		figures = append(figures, result.Figure{
			Name: "inserts_verified", Label: "committed inserts were looked for by a scan",
			Count: p.inserts.verified, Of: p.tallies.ok[formats.Insert],
		})
	}
	return append(figures, p.tallies.details()...)
}

// errEnough is how a visitor ends eachEvent early.
var errEnough = errors.New("enough of the log was read")

// eachEvent visits every call and outcome, with its row.
func eachEvent(ctx context.Context, log formats.Reader, visit func(e *formats.Event, row uint64) error) error {
	for row := uint64(0); ctx.Err() == nil; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i := range events {
			if events[i].Phase != formats.Note {
				if err := visit(&events[i], row); errors.Is(err, errEnough) {
					return nil
				} else if err != nil {
					return err
				}
			}
			row++
		}
	}
	return ctx.Err()
}
