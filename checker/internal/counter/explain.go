package counter

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// explain turns a violation into a sentence and a witness.
func (r rereader) explain(b *violation) (result.Finding, error) {
	ops, err := r.fetch(b.ids)
	if err != nil {
		return result.Finding{}, err
	}
	var f result.Finding
	switch b.rule {
	case lostWrite:
		f, err = r.belowBound(ops[0])
	case failedWriteCommitted, phantomWrite:
		f, err = r.aboveBound(b.rule, ops[0])
	case lostUpdate:
		f, err = r.sameTotal(ops[0])
	case wentBackwards:
		f, err = r.backwards(ops[1], ops[0])
	case rowCount, internalError:
		narrow(ops, nil)
		f = result.Finding{Summary: describeReply(b.rule, ops[0]), Witness: ops}
		if b.rule == internalError {
			f.Notes = []string{fmt.Sprintf("If this server answers an ordinary outage so, record with --unknown %s, or with --unknown and a part of the message.",
				describe.Value(detail(&ops[0].Outcome).Code))}
		}
	default:
		narrow(ops, b.attempts)
		f = result.Finding{Summary: describeInsert(b, ops), Witness: ops}
	}
	if err == nil && b.rule.isLoss() {
		err = r.addFault(&f, b.rule, ops)
	}
	if err == nil {
		err = r.addServers(&f, ops)
	}
	f.Rule, f.Count = string(b.rule), b.count
	slices.SortFunc(f.Witness, byCall)
	return f, err
}

func (r rereader) belowBound(op formats.Operation) (result.Finding, error) {
	accused := []formats.Operation{op}
	c, err := r.increments(accused, op.CallRow, func(o formats.Operation) bool {
		return o.Outcome.Phase == formats.OK && o.OutcomeRow < op.CallRow
	})
	summary := fmt.Sprintf("%s, but the increments committed before it began add up to %d", returned(op), c.committed.sum)
	if n := amount(&op.Call); n > 0 {
		summary += fmt.Sprintf(", and it added %d itself", n)
	}
	return result.Finding{Summary: summary, Witness: c.around(accused)}, err
}

func (r rereader) aboveBound(broken rule, op formats.Operation) (result.Finding, error) {
	accused := []formats.Operation{op}
	c, err := r.increments(accused, op.OutcomeRow, func(formats.Operation) bool { return true })
	committed := c.committed.sum + amount(&op.Call)
	summary := fmt.Sprintf("%s, but the increments sent by then allow at most %d (%d committed, %d unknown), so one that was reported as failed did commit",
		returned(op), committed+c.unknown.sum, committed, c.unknown.sum)
	if broken == phantomWrite {
		summary = fmt.Sprintf("%s, but all the increments sent by then, failed ones too, add up to %d, so one was applied twice or something else wrote the counter",
			returned(op), committed+c.unknown.sum+c.failed.sum)
	}
	return result.Finding{Summary: summary, Witness: c.around(accused)}, err
}

func (r rereader) sameTotal(second formats.Operation) (result.Finding, error) {
	first, err := r.firstWithTotal(second)
	if err != nil {
		return result.Finding{}, err
	}
	witness, err := r.withHistory(first, second)
	return result.Finding{Witness: witness, Summary: fmt.Sprintf("%s and %s both committed and both returned the total %d, so one overwrote the other",
		name(first), name(second), int64(second.Outcome.Value))}, err
}

func (r rereader) backwards(earlier, later formats.Operation) (result.Finding, error) {
	witness, err := r.withHistory(earlier, later)
	summary := fmt.Sprintf("%s, but %s before it began", returned(later), returned(earlier))
	if n := amount(&later.Call); n > 0 {
		summary += fmt.Sprintf(", and it added %d itself", n)
	}
	return result.Finding{Summary: summary, Witness: witness}, err
}

// withHistory adds the increments that account for the earlier value. Two
// operations prove their rule alone, but as a log of their own they would also
// seem to return values that nobody wrote.
func (r rereader) withHistory(earlier, later formats.Operation) ([]formats.Operation, error) {
	accused := []formats.Operation{earlier, later}
	accounted := amount(&earlier.Call)
	if later.CallRow < earlier.OutcomeRow {
		accounted += amount(&later.Call)
	}
	if int64(earlier.Outcome.Value) <= accounted {
		return accused, nil
	}
	c, err := r.increments(accused, earlier.OutcomeRow, func(o formats.Operation) bool { return o.Outcome.Phase != formats.Fail })
	return c.around(accused), err
}

func describeReply(broken rule, op formats.Operation) string {
	reply := detail(&op.Outcome)
	if broken == rowCount {
		bound := "exactly"
		if op.Call.Op == formats.CAS || op.Call.Op == formats.Read && detail(&op.Call).Key != "" {
			bound = "at most"
		}
		return fmt.Sprintf("%s was answered with %.40q, but its statement concerns %s one row", name(op), reply.Data, bound)
	}
	return fmt.Sprintf("%s met the internal error %q: %.200q", name(op), reply.Code, reply.Text)
}

// describeInsert takes ops in the order of b.ids: the inserts, then the scans.
func describeInsert(b *violation, ops []formats.Operation) string {
	first, last := ops[0], ops[len(ops)-1]
	switch b.rule {
	case lostInsert:
		if foundNoTable(&last.Outcome) {
			return fmt.Sprintf("%s committed, but %s", name(first), returned(last))
		}
		return fmt.Sprintf("%s committed, but %s began after that and found no row of attempt %d", name(first), name(last), b.attempts[0])
	case duplicateInsert:
		return fmt.Sprintf("%s was sent once, but %s found more than one row of attempt %d", name(first), name(last), b.attempts[0])
	case failedInsertCommitted:
		return fmt.Sprintf("%s was reported as failed, but %s found the row of attempt %d", name(first), name(last), b.attempts[0])
	case phantomInsert:
		return fmt.Sprintf("%s found a row of attempt %d, which no insert had sent", name(last), b.attempts[0])
	case changedInsert:
		numbers := numbersOf(b.attempts[0], ops)
		return fmt.Sprintf("the row of %s was given with the number %d, and also with %d", name(first), numbers[0], numbers[len(numbers)-1])
	}
	earlier, later := numbersOf(b.attempts[0], ops)[0], numbersOf(b.attempts[1], ops)[0]
	if first.Outcome.Phase == formats.OK && first.OutcomeRow < ops[1].CallRow {
		return fmt.Sprintf("%s committed the number %d, but %s began after that and inserted %d, so it did not read that row",
			name(first), earlier, name(ops[1]), later)
	}
	return fmt.Sprintf("%s and %s both committed the number %d at serializable, so one did not read the other's row", name(first), name(ops[1]), later)
}

// numbersOf lists the distinct numbers that ops give for the row of attempt.
func numbersOf(attempt uint64, ops []formats.Operation) []int64 {
	var numbers []int64
	add := func(n uint64) {
		if !slices.Contains(numbers, int64(n)) {
			numbers = append(numbers, int64(n))
		}
	}
	for _, op := range slices.SortedFunc(slices.Values(ops), func(a, b formats.Operation) int { return cmp.Compare(a.OutcomeRow, b.OutcomeRow) }) {
		if op.Call.Op == formats.Insert && op.Call.Value == attempt && op.Outcome.Phase == formats.OK && hasValue(&op.Outcome) {
			add(op.Outcome.Value)
		}
		for _, row := range op.Outcome.Seen {
			if row.Value == attempt {
				add(row.Other)
			}
		}
	}
	return numbers
}

func name(op formats.Operation) string { return describe.Name(formats.ModelCounter, op.Call) }

func returned(op formats.Operation) string {
	if foundNoTable(&op.Outcome) {
		return name(op) + " found its table gone"
	}
	return fmt.Sprintf("%s returned %d", name(op), int64(op.Outcome.Value))
}
