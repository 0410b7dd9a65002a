// Package counter decides logs of increments and read-dependent inserts, in
// one pass and with no search. The registers in such a log go to package keyed.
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
	p := newPass(found, job)
	if err := reread.Events(ctx, job.Log, func(e *formats.Event, row uint64) error { return p.add(ctx, e, row) }); err != nil {
		return result.Result{}, err
	}
	p.bounds.finish()
	searched, err := p.registers.search.Finish(ctx)
	if err != nil {
		return result.Result{}, err
	}

	r := result.Result{
		Engine: "bounds", Evidence: p.evidence(searched.Evidence), Reasons: append(searched.Reasons, p.gaps(header)...), NotTested: p.leftOut(header),
	}
	for _, b := range found.list {
		finding, err := rereader{ctx, job.Reopen, header}.explain(b)
		if err != nil {
			return result.Result{}, fmt.Errorf("reading the log again for a witness of %s: %w", b.rule, err)
		}
		finding.Notes = append(finding.Notes, hints(b.rule, header)...)
		r.Findings = append(r.Findings, finding)
	}
	for _, finding := range searched.Findings {
		if err := (rereader{ctx, job.Reopen, header}).surround(&finding); err != nil {
			return result.Result{}, fmt.Errorf("reading the log again for a witness of %s: %w", finding.Rule, err)
		}
		r.Findings = append(r.Findings, finding)
	}
	if len(r.Findings) > 0 {
		r.Reasons, r.NotTested = nil, nil
	}
	return r, nil
}

type pass struct {
	bounds    *bounds
	inserts   *inserts
	tallies   *tallies
	faults    *faults
	registers *registers
}

func newPass(found *violations, job result.Job) pass {
	h := job.Log.Header()
	f := newFaults(h)
	return pass{newBounds(found), newInserts(found, h, f), newTallies(found, f), f, newRegisters(job, f)}
}

func (p pass) add(ctx context.Context, e *formats.Event, row uint64) (err error) {
	if e.Phase == formats.Note && detail(e).Key == formats.NoteRetired {
		p.registers.retire(ctx, e.Value)
	}
	if p.faults.add(e); e.Phase == formats.Note || !describe.FromClient(e.Op) {
		return nil
	}
	isRegister := p.registers.concern(e)
	p.tallies.add(e)
	switch isInsert := e.Op == formats.Insert || e.Op == formats.Scan; {
	case isRegister && e.Phase == formats.Call:
		err = p.registers.call(e, row)
	case isRegister:
		p.registers.outcome(e, row)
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

func (p pass) evidence(searched []result.Figure) []result.Figure {
	figures := p.tallies.outcomes()
	if len(p.bounds.list) > 0 {
		figures = append(figures, p.bounds.figures()...)
	}
	if p.tallies.calls[formats.Insert] > 0 {
		figures = append(figures, result.Figure{
			Name: "inserts_verified", Label: "committed inserts were looked for by a scan",
			Count: p.inserts.verified, Of: p.tallies.ok[formats.Insert],
		})
	}
	if len(searched) > 0 {
		figures = slices.Concat(figures, searched, p.registers.figures())
	}
	committed, _, _ := p.tallies.attempts()
	return slices.Concat(figures, p.faults.figures(committed), p.tallies.details())
}

// gaps are the reasons why a log without a violation proves nothing.
func (p pass) gaps(h formats.Header) []string {
	if reasons := p.tallies.gaps(h, p.registers.reads); len(reasons) > 0 {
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
	if p.tallies.calls[formats.CAS] > 0 && p.registers.handovers == 0 {
		gaps = append(gaps, "whether a compare-and-set sees what another client has just written (use more --workers, or run for longer)")
	}
	return gaps
}
