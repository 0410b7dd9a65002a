package counter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats"
)

// inserts judges inserts against the scans that list their rows.
//
// Each belongs to the generation in its Block, and generations share nothing.
// A scanned generation is forgotten once a later one has been scanned.
type inserts struct {
	found  *violations
	faults *faults
	// serializable forbids equal numbers. Weaker levels let two inserts read the same snapshot.
	serializable bool
	generations  map[uint64]*generation
	open         map[uint64]openInsertCall
	lastScanned  *generation
	// forgottenBelow is above every generation that was forgotten.
	forgottenBelow            uint64
	verified, returnedNumbers int64
}

type generation struct {
	number    uint64
	byAttempt map[uint64]*insert
	byNumber  map[uint64]*insert
	// committed is in the order of acknowledgement. Some scan had to list the first verified of them.
	committed []*insert
	verified  int
	openCalls int
	// highest has the largest number of those committed, as far as it is known.
	highest *insert
}

type insert struct {
	id, attempt uint64
	outcome     formats.Phase
	// mustExceed was the generation's highest at the call.
	mustExceed *insert
	// rank is its place in generation.committed.
	rank int
	// faultsBefore counts the faults that had begun when it committed.
	faultsBefore int
	// number is its row's, as first told by operation numberedBy.
	number, numberedBy uint64
	numbered           bool
	// listedBy is the latest scan that listed its row.
	listedBy uint64
	listed   bool
}

type openInsertCall struct {
	generation *generation
	// insert is nil for a scan.
	insert *insert
	// due counts the inserts that had been acknowledged at the call.
	due int
	// faultsOver counts the faults that were over at the call.
	faultsOver int
}

func newInserts(found *violations, h formats.Header, f *faults) *inserts {
	return &inserts{
		found:        found,
		faults:       f,
		serializable: strings.EqualFold(h.Settings.Isolation, "serializable"),
		generations:  map[uint64]*generation{},
		open:         map[uint64]openInsertCall{},
	}
}

func (s *inserts) call(e *formats.Event) error {
	g := s.generations[e.Block]
	if g == nil {
		if e.Block < s.forgottenBelow {
			return fmt.Errorf("generation %d is used after the scan of a later one closed it", e.Block)
		}
		g = &generation{number: e.Block, byAttempt: map[uint64]*insert{}, byNumber: map[uint64]*insert{}}
		s.generations[e.Block] = g
	}
	call := openInsertCall{generation: g, due: len(g.committed), faultsOver: s.faults.over}
	if e.Op == formats.Insert {
		if !hasValue(e) || g.byAttempt[e.Value] != nil {
			return errors.New("an insert needs an attempt id of its own")
		}
		call.insert = &insert{id: e.ID, attempt: e.Value, mustExceed: g.highest}
		g.byAttempt[e.Value] = call.insert
	}
	g.openCalls++
	s.open[e.ID] = call
	return nil
}

func (s *inserts) outcome(e *formats.Event) {
	call := s.open[e.ID]
	delete(s.open, e.ID)
	g, in := call.generation, call.insert
	g.openCalls--
	if in == nil {
		if e.Phase == formats.OK {
			s.scanned(e, g, call.due)
			s.countVerified(call)
			s.forgetBefore(g)
		} else if foundNoTable(e) && call.due > 0 {
			s.accuse(lostInsert, g.committed[0].attempt, g.committed[0].id, e.ID)
		}
		return
	}
	in.outcome = e.Phase
	switch {
	case e.Phase == formats.OK:
		in.rank, in.faultsBefore = len(g.committed), s.faults.begun
		g.committed = append(g.committed, in)
		if hasValue(e) {
			s.returnedNumbers++
			s.number(g, in, e.Value, e.ID)
		}
		if in.numbered && (g.highest == nil || int64(in.number) > int64(g.highest.number)) {
			g.highest = in
		}
	case e.Phase == formats.Fail && in.listed:
		s.accuse(failedInsertCommitted, in.attempt, in.id, in.listedBy)
	}
}

func (s *inserts) scanned(scan *formats.Event, g *generation, due int) {
	missing := due
	for _, row := range scan.Seen {
		in := g.byAttempt[row.Value]
		switch {
		case in == nil:
			s.accuse(phantomInsert, row.Value, scan.ID)
			continue
		case in.listed && in.listedBy == scan.ID:
			s.accuse(duplicateInsert, in.attempt, in.id, scan.ID)
			continue
		case in.outcome == formats.Fail:
			s.accuse(failedInsertCommitted, in.attempt, in.id, scan.ID)
		case in.outcome == formats.OK && in.rank < due:
			missing--
		}
		in.listed, in.listedBy = true, scan.ID
		s.number(g, in, row.Other, scan.ID)
	}
	if missing > 0 {
		if b := s.found.add(lostInsert, uint64(missing)); b != nil {
			lost := g.committed[slices.IndexFunc(g.committed, func(in *insert) bool { return !in.listed || in.listedBy != scan.ID })]
			b.ids, b.attempts = []uint64{lost.id, scan.ID}, []uint64{lost.attempt}
		}
	}
}

func (s *inserts) countVerified(scan openInsertCall) {
	g := scan.generation
	for ; g.verified < scan.due; g.verified++ {
		s.verified++
		if g.committed[g.verified].faultsBefore < scan.faultsOver {
			s.faults.othersAcross++
		}
	}
}

// number accepts from operation source that in's row holds n.
func (s *inserts) number(g *generation, in *insert, n, source uint64) {
	if in.numbered {
		if in.number != n {
			s.accuse(changedInsert, in.attempt, in.id, in.numberedBy, source)
		}
		return
	}
	in.numbered, in.number, in.numberedBy = true, n, source
	var missed *insert
	if s.serializable {
		if missed = g.byNumber[n]; missed == nil {
			g.byNumber[n] = in
		}
	}
	if in.mustExceed != nil && int64(n) <= int64(in.mustExceed.number) {
		missed = in.mustExceed
	}
	if missed == nil {
		return
	}
	if b := s.found.add(staleRead, 1); b != nil {
		b.ids, b.attempts = []uint64{missed.id, in.id, missed.numberedBy, source}, []uint64{missed.attempt, in.attempt}
	}
}

func (s *inserts) accuse(r rule, attempt uint64, ids ...uint64) {
	if b := s.found.add(r, 1); b != nil {
		b.ids, b.attempts = ids, []uint64{attempt}
	}
}

func (s *inserts) forgetBefore(g *generation) {
	if last := s.lastScanned; last != nil && last.number < g.number && last.openCalls == 0 {
		delete(s.generations, last.number)
		s.forgottenBelow = max(s.forgottenBelow, last.number+1)
	}
	s.lastScanned = g
}
