package keyed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/linearize"
)

// sentence says what is wrong, by the first of several reasons that fits one of the last observations.
func (w *witness) sentence() string {
	var suspects []*linearize.Op
	for i := range w.Ops {
		if op := &w.Ops[i]; op.Return != linearize.Never && op.Kind != linearize.Write && op.Kind != linearize.Append {
			suspects = append(suspects, op)
		}
	}
	slices.SortFunc(suspects, func(a, b *linearize.Op) int { return cmp.Compare(b.Return, a.Return) })
	if i := slices.IndexFunc(suspects, func(op *linearize.Op) bool { return op.Kind == linearize.Mismatch }); i >= 0 {
		return w.falseMismatch(suspects[i])
	}
	const maxSuspects = 8
	for _, reason := range []func(*linearize.Op) string{w.withoutSource, w.replacedTwice, w.missedChange, w.outOfReach} {
		for _, op := range suspects[:min(len(suspects), maxSuspects)] {
			if text := reason(op); text != "" {
				return text
			}
		}
	}
	return fmt.Sprintf("no order of these %d operations both respects their times and explains what they found", len(w.Ops))
}

// found returns the text that a read or compare-and-set found, as the log has it.
func (w *witness) found(op *linearize.Op) string {
	if op.Kind == linearize.CAS {
		return detail(&w.logged[op.ID].Call).Expect
	}
	return detail(&w.logged[op.ID].Outcome).Data
}

// written shows the value of one of the witness's changes.
func (w *witness) written(op *linearize.Op) string {
	return describe.Value(detail(&w.logged[op.ID].Call).Data)
}

func claim(op *linearize.Op, shown string) string {
	if op.Kind == linearize.CAS {
		return fmt.Sprintf("client %d's compare-and-set found %s", op.Client, shown)
	}
	return fmt.Sprintf("client %d read %s", op.Client, shown)
}

// falseMismatch explains a mismatch in a witness. Nothing needs it as its source, so the rest is legal, and leaves it no moment.
func (w *witness) falseMismatch(op *linearize.Op) string {
	expected := describe.Value(detail(&w.logged[op.ID].Call).Expect)
	said := fmt.Sprintf("client %d's compare-and-set from %s did not match", op.Client, expected)
	if last := linearize.NewSources(w.History).Overwriter(op.Call); last != nil && last.Value == op.Expect {
		return fmt.Sprintf("%s, though client %d had finished writing %s and nothing had replaced it", said, last.Client, expected)
	}
	return said + ", though that was the value from its call to its return"
}

// withoutSource explains an operation that no write in the whole log can account for.
func (w *witness) withoutSource(op *linearize.Op) string {
	if w.key.appends {
		return ""
	}
	// The key's values are hashes, and the witness's are not.
	text, inKey := w.found(op), *op
	inKey.Value, inKey.Expect = w.hash(text), w.hash(text)
	found, hint := w.sources.Of(&inKey)
	if found {
		return ""
	}
	said, isInitial := claim(op, describe.Value(text)), w.hash(text) == 0
	over := linearize.NewSources(w.History).Overwriter(op.Call)
	switch {
	case over != nil && hint == nil && isInitial:
		return fmt.Sprintf("%s, the first value, after client %d had finished writing %s", said, over.Client, w.written(over))
	case over != nil && hint != nil && hint.Return < over.Call:
		return fmt.Sprintf("%s after client %d had finished replacing it with %s", said, over.Client, w.written(over))
	case isInitial:
		return ""
	case hint != nil && hint.Call > op.Return:
		w.noteInitial(op)
		return said + " before anyone had begun to write it"
	case hint != nil:
		return ""
	}
	if call, failed := w.refused[w.hash(text)]; failed && call.TimeNs <= w.logged[op.ID].Outcome.TimeNs {
		return fmt.Sprintf("%s, but client %d was told that its write of that value (operation %d) had failed", said, call.Client, call.ID)
	}
	w.noteInitial(op)
	return said + ", which nobody wrote"
}

// noteInitial points at the first value, if op could have found it.
func (w *witness) noteInitial(op *linearize.Op) {
	if !w.key.isRow && w.sources.Overwriter(op.Call) == nil {
		w.notes = append(w.notes, fmt.Sprintf("The first value is taken to be %s. If it is %s, open the history with a write of that.",
			describe.Value(w.initial), describe.Value(w.found(op))))
	}
}

// replacedTwice explains a lost update: two compare-and-sets that both took away one write's value.
func (w *witness) replacedTwice(op *linearize.Op) string {
	if w.key.appends || op.Kind != linearize.CAS || op.Value == op.Expect {
		return ""
	}
	var rival *linearize.Op
	writes := 0
	if w.Start.Value == op.Expect {
		writes++
	}
	for i := range w.Ops {
		if other := &w.Ops[i]; other.Kind != linearize.Read && other.Value == op.Expect {
			writes++
		} else if other != op && other.Kind == linearize.CAS && other.Return != linearize.Never && other.Expect == op.Expect {
			rival = other
		}
	}
	if rival == nil || writes != 1 {
		return ""
	}
	return fmt.Sprintf("clients %d and %d both succeeded with a compare-and-set from %s, but that value was there only once",
		rival.Client, op.Client, describe.Value(w.found(op)))
}

// missedChange explains a text that shows nothing of an append or a write that was over before it was read.
func (w *witness) missedChange(op *linearize.Op) string {
	if !w.key.appends {
		return ""
	}
	seen := w.content(w.found(op), true)
	for _, change := range slices.Backward(w.Ops) {
		if change.Kind == linearize.Read || change.Return > op.Call || change.Kind == linearize.Append && strings.Contains(seen, w.Texts[change.Value]) {
			continue
		}
		excused := slices.ContainsFunc(w.key.Ops, func(other linearize.Op) bool {
			return (other.Kind == linearize.Write || other.Kind == linearize.CAS) &&
				other.Return > change.Call && other.Call < op.Return && strings.HasPrefix(seen, w.Texts[other.Value])
		})
		if !excused && change.Kind == linearize.Append {
			return fmt.Sprintf("%s, which client %d had finished appending", claim(op, "a text without "+w.written(&change)), change.Client)
		} else if !excused {
			return fmt.Sprintf("%s after client %d had finished writing %s", claim(op, describe.Value(w.found(op))), change.Client, w.written(&change))
		}
	}
	return ""
}

// outOfReach explains an operation by the values that the rest of the witness can offer it.
func (w *witness) outOfReach(op *linearize.Op) string {
	seen, offered := w.content(w.found(op), w.key.appends), w.Offered(w.budget, op)
	if len(offered) == 0 || slices.Contains(offered, seen) {
		return ""
	}
	show := func(content string) string { return describe.Value(w.text(content)) }
	if w.key.appends {
		// Long texts differ far from their start, so show the nearest one, from where it parts.
		const contextBytes = 13
		nearest := slices.MaxFunc(offered, func(a, b string) int { return cmp.Compare(sharedBytes(a, seen), sharedBytes(b, seen)) })
		if from := sharedBytes(nearest, seen) - contextBytes; from > 0 {
			show = func(content string) string {
				return "..." + describe.Value(w.text(strings.ToValidUTF8(content[from:], "")))
			}
		}
		if len(offered) > 1 {
			return fmt.Sprintf("%s, but no order of the other operations shown comes nearer than %s", claim(op, show(seen)), show(nearest))
		}
	}
	const maxValues = 4
	var shown []string
	for _, content := range offered[:min(len(offered), maxValues)] {
		shown = append(shown, show(content))
	}
	if more := len(offered) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("%d more", more))
	}
	return fmt.Sprintf("%s, but by then the other operations shown can leave only %s", claim(op, show(seen)), strings.Join(shown, " or "))
}

func sharedBytes(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
