package keyed

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// maxHeldOps bounds the operations on rows that are not retired. The SQL recorder has about 2,000.
const maxHeldOps = 1 << 20

// Rows decides the registers of a log with formats.FeatureRegisters while it is
// being read. A row is decided and forgotten when the log retires it, so a log
// of any length takes the same memory.
type Rows struct {
	values
	job  result.Job
	live map[uint64]*key
	// open has the calls that await their outcomes.
	open         map[uint64]rowCall
	retiredBelow uint64
	heldOps      int

	legal, illegal, undecided int64
	// advice is for the first row that went undecided.
	advice string
	// first is the first illegal row, whose fault is near the time stuck.
	first *key
	stuck int64
}

type rowCall struct {
	row *key
	// place is in the row's Ops.
	place int
}

// NewRows starts with no row there.
func NewRows(job result.Job) *Rows {
	return &Rows{values: valuesOf(job.Log.Header()), job: job, live: map[uint64]*key{}, open: map[uint64]rowCall{}}
}

// Call adds the call of a Read, Write or CAS, which is at the given row of the log.
func (r *Rows) Call(e *formats.Event, logRow uint64) error {
	d := detail(e)
	number, err := strconv.ParseUint(d.Key, 10, 64)
	switch {
	case err != nil || strconv.FormatUint(number, 10) != d.Key:
		return fmt.Errorf("the key of a register is its row's number, not %s", describe.Value(d.Key))
	case number < r.retiredBelow:
		return fmt.Errorf("row %d is used after it was retired", number)
	case r.heldOps == maxHeldOps:
		return fmt.Errorf("over the limit of %d operations on rows that are not retired", maxHeldOps)
	}
	row := r.live[number]
	if row == nil {
		row = &key{name: strconv.FormatUint(number, 10), isRow: true}
		r.live[number] = row
	}
	op := linearize.Op{ID: e.ID, Client: e.Client, Kind: kinds[e.Op], Call: int64(logRow) + 1, Return: linearize.Never}
	if e.Op != formats.Read {
		op.Value = r.hash(d.Data)
	}
	if e.Op == formats.CAS {
		op.Expect = r.hash(d.Expect)
	}
	r.open[e.ID] = rowCall{row, len(row.Ops)}
	row.Ops = append(row.Ops, op)
	r.heldOps++
	return nil
}

// Outcome adds that of a call which was added. Without one, the call is unknown.
func (r *Rows) Outcome(e *formats.Event, logRow uint64) {
	call := r.open[e.ID]
	delete(r.open, e.ID)
	switch op := &call.row.Ops[call.place]; {
	case e.Phase == formats.OK && e.Op == formats.Read:
		op.Return, op.Value = int64(logRow)+1, r.hash(detail(e).Data)
	case e.Phase == formats.OK:
		op.Return = int64(logRow) + 1
	case e.IsMismatch():
		op.Return, op.Kind, op.Value = int64(logRow)+1, linearize.Mismatch, 0
	case e.Phase == formats.Fail:
		// Like a read that nobody answered, it did nothing and saw nothing.
		op.Kind = linearize.Read
	}
}

// Retire decides the rows below a number. The limits on a search hold for each row by itself.
func (r *Rows) Retire(ctx context.Context, below uint64) {
	r.retiredBelow = max(r.retiredBelow, below)
	for _, number := range slices.Sorted(maps.Keys(r.live)) {
		if number < below {
			r.decide(ctx, r.live[number])
			delete(r.live, number)
		}
	}
}

func (r *Rows) decide(ctx context.Context, row *key) {
	r.heldOps -= len(row.Ops)
	// A call that is still open may yet be given its outcome, which must not reach the copy.
	k := *row
	k.Ops = slices.DeleteFunc(slices.Clone(k.Ops), func(op linearize.Op) bool { return op.Kind == linearize.Read && op.Return == linearize.Never })
	timeout := r.job.Timeout
	if r.undecided > 0 {
		// There is no pass to be had any more, and the log may still be growing.
		timeout = min(timeout, leastTime)
	}
	budget := search.NewBudget(ctx, timeout, r.job.MemoryBytes)
	plan := linearize.Plan{Methods: []linearize.Method{linearize.Pruned}, Jobs: 1, OnIllegal: r.job.OnViolation}
	switch answer := plan.Decide(ctx, budget, []linearize.History{k.History})[0]; answer.Outcome {
	case search.Legal:
		r.legal++
	case search.Illegal:
		if r.illegal++; r.first == nil || answer.Stuck < r.stuck {
			r.first, r.stuck = &k, answer.Stuck
		}
	default:
		if r.undecided++; r.advice == "" {
			r.advice = budget.Advice(answer.Outcome)
		}
	}
}

// Finish decides the rows that are left, once the log has ended.
func (r *Rows) Finish(ctx context.Context) (result.Result, error) {
	for _, number := range slices.Sorted(maps.Keys(r.live)) {
		r.decide(ctx, r.live[number])
	}
	var res result.Result
	if rows := r.legal + r.illegal + r.undecided; rows > 0 {
		res.Evidence = []result.Figure{{Name: "keys_linearizable", Label: "rows are linearizable", Count: r.legal, Of: rows}}
	}
	if r.undecided > 0 {
		res.Reasons = []string{fmt.Sprintf("%s went undecided: %s", describe.Count(r.undecided, "row"), r.advice)}
	}
	if r.first == nil {
		return res, nil
	}
	finding, err := explain(ctx, r.job, r.first, r.stuck, r.job.Timeout)
	switch {
	case err != nil:
	case finding == nil:
		res.Reasons = append(res.Reasons, r.first.disagreement())
	default:
		finding.Count = uint64(r.illegal)
		res.Findings = []result.Finding{*finding}
	}
	return res, err
}
