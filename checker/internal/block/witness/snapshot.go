package witness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// snapshotProof is the rest of a proof whose read is of a snapshot.
type snapshotProof struct {
	during   contract.Interval
	actionID uint64
	action   *op
	// gap is set if the proof is of one block of a torn snapshot.
	gap *contract.Interval
	// later wrote the piece at fault too late: after the command, or at the end of the gap.
	later *op
	// discard is the last that may have excused the block, before the gap if there is one.
	discard *op
	// earlier is a read of the snapshot that saw something else.
	earlier *op
}

// gapProofs begins a proof for each block that it takes to tear the first torn snapshot.
func (b *Builder) gapProofs() (proofs []*proof) {
	if len(b.Scanned.Torn) == 0 {
		return nil
	}
	torn := b.Scanned.Torn[0]
	for _, x := range torn.Cover {
		a := scan.Accusation{Block: x.Block, Read: x.Read, Row: x.Row, Snapshot: torn.Number}
		a.Breach, a.Piece, a.Written = contract.NoOneMoment, x.Piece, true
		proofs = append(proofs, &proof{Accusation: a, snapshot: &snapshotProof{gap: &x.Interval}})
	}
	return proofs
}

// placeInSnapshots gives the proofs about snapshots the basis that their blocks had at the time.
func (b *Builder) placeInSnapshots(ctx context.Context, proofs []*proof) error {
	proofs = slices.DeleteFunc(slices.Clone(proofs), func(p *proof) bool { return p.Snapshot == 0 })
	if len(proofs) == 0 {
		return nil
	}
	moments := make([]scan.Moment, len(proofs))
	for i, p := range proofs {
		if p.snapshot == nil {
			p.snapshot = new(snapshotProof)
		}
		s := p.snapshot
		a := b.Scanned.Actions[slices.IndexFunc(b.Scanned.Actions, func(a scan.Action) bool { return a.Call.Snapshot == p.Snapshot })]
		s.during, s.actionID = contract.Interval{From: a.Start, To: a.End}, a.Call.ID
		if moments[i] = (scan.Moment{Block: p.Block, Row: a.Start}); s.gap != nil {
			moments[i].Row = s.gap.From
		}
	}
	log, err := b.Job.Reopen()
	if err != nil {
		return err
	}
	defer log.Close()
	bases, err := scan.Probe(ctx, log, b.Config, moments)
	for i, p := range proofs {
		basis := bases[moments[i]]
		p.Floor, p.Durable, p.Fixer = basis.Floor, basis.Durable, basis.Fixer
	}
	return err
}

func (p *proof) considerForSnapshot(o *op) {
	s := p.snapshot
	deadline := s.during.To
	if s.gap != nil {
		deadline = s.gap.From + 1
	}
	switch {
	case o.Outcome.Phase == formats.Fail:
	case o.Call.Op == formats.Discard && o.Called() < deadline:
		if s.discard == nil || o.Returned() >= s.discard.Returned() {
			s.discard = o.Narrow(p.Block)
		}
	case s.gap != nil:
		if o.Called() == s.gap.To {
			s.later = o.Narrow(p.Block)
		}
	case p.Breach != contract.MissedInSnapshot:
	case p.Piece.Content == formats.Stamped && p.writes(o, p.Piece.Value):
		if s.later == nil && deadline < o.Called() && o.Called() < p.Row {
			s.later = o.Narrow(p.Block)
		}
	case o.Call.Snapshot == p.Snapshot && s.earlier == nil && o.Called() > deadline && o.Returned() < p.Row:
		if was, now := o.Saw(p.Block), p.bad.Saw(p.Block); was.Content != now.Content || was.Value != now.Value {
			s.earlier = o.Narrow(p.Block)
		}
	}
}

// tornFinding explains the first torn snapshot, and counts the others.
func (b *Builder) tornFinding(ctx context.Context, gaps []*proof) result.Finding {
	var pinned []*op
	var optional [][]*op
	for _, p := range gaps {
		pinned, optional = append(pinned, p.pinned()...), append(optional, p.optional()...)
	}
	witness := b.minimize(ctx, pinned, optional, func(_ []*op, s *scan.Result) bool { return len(s.Torn) > 0 })
	f := result.Finding{Rule: string(contract.SnapshotTorn), Count: uint64(len(b.Scanned.Torn)), Witness: operation.Plain(witness)}
	// The block of the last read comes first, as in any finding.
	last := gaps[0]
	var clauses []string
	for _, p := range gaps {
		if p.Read >= last.Read {
			last = p
		}
		p.witness = witness
		clauses = append(clauses, b.gapClause(p))
	}
	addBlocks(&f, last.Block)
	for _, p := range gaps {
		addBlocks(&f, p.Block)
	}
	const maxClauses = 3
	if len(clauses) > maxClauses {
		clauses = append(clauses[:maxClauses-1], fmt.Sprintf("%d more blocks rule out the rest", len(clauses)-maxClauses+1))
	}
	f.Summary = fmt.Sprintf("snapshot %d is from no single moment: %s", last.Snapshot, strings.Join(clauses, ", but "))
	return f
}

func (b *Builder) gapClause(p *proof) string {
	s := p.snapshot
	holds := fmt.Sprintf("%s holds %s", describe.Blocks(p.Block, 1), content(p.bad.Saw(p.Block)))
	var limits []string
	if s.gap.To < s.during.To && s.later != nil {
		limits = append(limits, "after "+b.name(s.later)+" was called")
	}
	if replaced, how := b.replacedBy(p); replaced != nil {
		limits = append(limits, "before "+b.name(replaced)+" was "+how)
	}
	if len(limits) == 0 {
		return holds
	}
	return holds + ", so it is from " + describe.List(limits, "or")
}

// replacedBy returns the write of the witness that a snapshot had to hold, and why it had to.
func (b *Builder) replacedBy(p *proof) (write *op, how string) {
	switch {
	case b.Config.Header.SnapshotHolds != formats.HoldsAcknowledged && p.holds(p.promised):
		return p.promised, b.promise(p)
	case p.holds(p.newest):
		return p.newest, "acknowledged"
	}
	return nil, ""
}

func (b *Builder) snapshotFault(p *proof, rule contract.Rule) string {
	s := p.snapshot
	earlier := s.earlier
	if p.holds(p.restedAt) {
		earlier = p.restedAt
	}
	switch replaced, how := b.replacedBy(p); {
	case rule == contract.SnapshotChanged && s.later != nil:
		return fmt.Sprintf("though %s was called only after the snapshot had been taken", b.name(s.later))
	case rule == contract.SnapshotChanged && earlier != nil:
		return fmt.Sprintf("but client %d had read %s there", earlier.Call.Client, content(earlier.Saw(p.Block)))
	case rule == contract.SnapshotLost && replaced != nil:
		return fmt.Sprintf("though %s had been %s before the snapshot began", b.name(replaced), how)
	}
	return p.Breach.Why
}
