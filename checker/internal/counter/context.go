package counter

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/keyed"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// addFault adds to the witness of a loss the last fault before it showed. That is no part of
// the proof. A row is looked for long after its commit, so it gets the first fault after that.
func (r rereader) addFault(f *result.Finding, broken rule, accused []formats.Operation) error {
	if !r.header.Has(formats.FeatureActions) {
		return nil
	}
	var shownRow uint64
	for _, op := range accused {
		shownRow = max(shownRow, op.OutcomeRow)
	}
	var fault []formats.Operation
	settled := false
	err := r.each(shownRow, func(call *formats.Event) bool { return !describe.FromClient(call.Op) }, func(op formats.Operation) {
		switch {
		case op.Call.Op == formats.Recover && len(fault) == 1 && fault[0].Call.Op == formats.Crash:
			fault = append(fault, op)
		case op.Call.Op == formats.Recover || settled:
		case broken != lostInsert:
			fault = []formats.Operation{op}
		case op.Outcome.Phase == 0 || op.OutcomeRow > accused[0].CallRow:
			fault, settled = []formats.Operation{op}, true
		}
	})
	f.Witness = append(f.Witness, fault...)
	return err
}

// surround adds to a finding about a register the fault that came between its operations, their servers, and hints.
func (r rereader) surround(f *result.Finding) error {
	accused := slices.Clone(f.Witness)
	var fault result.Finding
	if err := r.addFault(&fault, keyed.Rule, accused); err != nil {
		return err
	}
	if n := len(fault.Witness); n > 0 && (fault.Witness[n-1].Outcome.Phase == 0 || fault.Witness[n-1].OutcomeRow > accused[0].CallRow) {
		f.Witness = append(f.Witness, fault.Witness...)
		slices.SortFunc(f.Witness, byCall)
	}
	f.Notes = append(f.Notes, hints(keyed.Rule, r.header)...)
	return r.addServers(f, accused)
}

func byCall(a, b formats.Operation) int { return cmp.Compare(a.CallRow, b.CallRow) }

// addServers says where the accused operations went, if the run had reached several servers by then.
func (r rereader) addServers(f *result.Finding, accused []formats.Operation) error {
	log, err := r.reopen()
	if err != nil {
		return err
	}
	defer log.Close()
	var first string
	var several bool
	var places []string
	byClient := map[uint32]string{}
	err = reread.Events(r.ctx, log, func(e *formats.Event, row uint64) error {
		if e.Phase == formats.Note && detail(e).Key == formats.NoteConnected {
			address := describe.Text(detail(e).Data, 200)
			if byClient[e.Client] = address; first == "" {
				first = address
			}
			several = several || address != first
		}
		if i := slices.IndexFunc(accused, func(op formats.Operation) bool { return op.CallRow == row }); i >= 0 {
			// The recorder names a client's server before its first call, so other logs need no further reading.
			if byClient[e.Client] == "" {
				return reread.ErrEnough
			}
			if places = append(places, name(accused[i])+" went to "+byClient[e.Client]); len(places) == len(accused) {
				return reread.ErrEnough
			}
		}
		return nil
	})
	if several && len(places) > 0 {
		f.Notes = append(f.Notes, fmt.Sprintf("The run began on %s, and %s.", first, describe.List(places, "and")))
	}
	return err
}
