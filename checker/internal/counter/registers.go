package counter

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stampede/stampede/checker/internal/keyed"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// registers hands the rows of compare-and-sets to package keyed, and counts what they put to the test.
type registers struct {
	announced bool
	search    *keyed.Rows
	faults    *faults
	rows      map[uint64]*register
	open      map[uint64]openRegisterCall

	reads, mismatches, handovers int64
}

type register struct {
	// value is that of the last change to be acknowledged, and writer its client.
	value  string
	writer uint32
	// unread has, for each change since the last read, the faults that had begun when it committed.
	unread []int
}

type openRegisterCall struct {
	row   *register
	value string
	// faultsOver counts the faults that were over at the call.
	faultsOver int
	// handover says that it expects what another client has just been told that it wrote.
	handover bool
}

func newRegisters(job result.Job, f *faults) *registers {
	return &registers{
		announced: job.Log.Header().Has(formats.FeatureRegisters), search: keyed.NewRows(job), faults: f,
		rows: map[uint64]*register{}, open: map[uint64]openRegisterCall{},
	}
}

// concern says whether the event of a client is about a register, and not about the counter or the inserts.
func (r *registers) concern(e *formats.Event) bool {
	if !r.announced || e.Op != formats.Read {
		return e.Op == formats.CAS || e.Op == formats.Write
	}
	_, open := r.open[e.ID]
	return open || e.Phase == formats.Call && detail(e).Key != ""
}

func (r *registers) call(e *formats.Event, logRow uint64) error {
	if err := r.search.Call(e, logRow); err != nil {
		return err
	}
	asked := detail(e)
	number, _ := strconv.ParseUint(asked.Key, 10, 64) // The search has checked it.
	row := r.rows[number]
	if row == nil {
		row = &register{}
		r.rows[number] = row
	}
	handover := e.Op == formats.CAS && row.value == asked.Expect && row.writer != e.Client
	r.open[e.ID] = openRegisterCall{row, strings.Clone(asked.Data), r.faults.over, handover}
	return nil
}

func (r *registers) outcome(e *formats.Event, logRow uint64) {
	call := r.open[e.ID]
	delete(r.open, e.ID)
	if hasOddTag(e) {
		// What it did to the row is not known, and the rule on row counts has it.
		e = &formats.Event{ID: e.ID, Op: e.Op, Phase: formats.Unknown}
	}
	r.search.Outcome(e, logRow)
	if call.handover && (e.Phase == formats.OK || e.IsMismatch()) {
		r.handovers++
	}
	switch row := call.row; {
	case e.IsMismatch():
		r.mismatches++
	case e.Phase != formats.OK:
	case e.Op == formats.Read:
		r.reads++
		across, _ := slices.BinarySearch(row.unread, call.faultsOver)
		r.faults.othersAcross += int64(across)
		row.unread = row.unread[across:]
	default:
		row.value, row.writer, row.unread = call.value, e.Client, append(row.unread, r.faults.begun)
	}
}

func (r *registers) retire(ctx context.Context, below uint64) {
	r.search.Retire(ctx, below)
	maps.DeleteFunc(r.rows, func(number uint64, _ *register) bool { return number < below })
}

func (r *registers) figures() []result.Figure {
	return []result.Figure{
		{Name: "row_reads", Label: "reads of a row were checked", Count: r.reads},
		{Name: "mismatches", Label: "row counts of 0 were checked", Count: r.mismatches},
		{Name: "handovers", Label: "compare-and-sets expected what another client had just written", Count: r.handovers},
	}
}
