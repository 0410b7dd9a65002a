// Package counter decides logs of increments and read-dependent inserts, in
// one pass and with no search.
//
// It assumes nothing about how a server orders concurrent work. It does
// assume that a statement sees what was acknowledged before it was sent. An
// attempt with an unknown outcome, or with none, may take effect at any time
// after its call, or never, so every prefix of a legal log is legal. No crash
// or other action excuses a loss, since a commit is a promise of durability.
//
// The pass remembers the calls in flight, one bit for each recent total, and
// the newest generations of inserts. Of a violation it keeps only operation
// IDs: the witness comes from reading the log again.
package counter

import (
	"context"
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// Decide checks a log of the counter model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	found := &violations{onFirst: job.OnViolation}
	header := job.Log.Header()
	p := newPass(found, header)
	if err := reread.Events(ctx, job.Log, p.add); err != nil {
		return result.Result{}, err
	}
	p.bounds.finish()

	r := result.Result{Engine: "bounds", Evidence: p.evidence(), Reasons: p.gaps(header), NotTested: p.leftOut(header)}
	for _, b := range found.list {
		finding, err := rereader{ctx, job.Reopen, header}.explain(b)
		if err != nil {
			return result.Result{}, fmt.Errorf("reading the log again for a witness of %s: %w", b.rule, err)
		}
		finding.Notes = append(finding.Notes, hints(b.rule, header)...)
		r.Findings = append(r.Findings, finding)
	}
	if len(r.Findings) > 0 {
		r.Reasons, r.NotTested = nil, nil
	}
	return r, nil
}

type pass struct {
	bounds  *bounds
	inserts *inserts
	tallies *tallies
	faults  *faults
}

func newPass(found *violations, h formats.Header) pass {
	f := newFaults(h)
	return pass{newBounds(found), newInserts(found, h, f), newTallies(found, f), f}
}

func (p pass) add(e *formats.Event, _ uint64) (err error) {
	if p.faults.add(e); e.Phase == formats.Note || !describe.FromClient(e.Op) {
		return nil
	}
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
	committed, _, _ := p.tallies.attempts()
	return slices.Concat(figures, p.faults.figures(committed), p.tallies.details())
}

// gaps are the reasons why a log without a violation proves nothing.
func (p pass) gaps(h formats.Header) []string {
	if reasons := p.tallies.gaps(h); len(reasons) > 0 {
		return reasons
	}
	return p.faults.gaps(h)
}

// leftOut names the rules that a run of the SQL recorder gave nothing to work on.
func (p pass) leftOut(h formats.Header) (gaps []string) {
	if len(chosenActions(h)) == 0 {
		return nil
	}
	if p.tallies.ok[formats.Increment] > 0 && p.bounds.returnedTotals == 0 {
		gaps = append(gaps, "the rule "+string(lostUpdate)+", since no increment returned its total (such a loss still breaks "+string(lostWrite)+")")
	}
	if p.tallies.ok[formats.Insert] > 0 && p.inserts.returnedNumbers == 0 {
		rules := string(changedInsert) + " and " + string(staleRead)
		if p.inserts.serializable {
			rules += " (but for equal numbers)"
		}
		gaps = append(gaps, "the rules "+rules+", since no insert returned its number")
	}
	return gaps
}
