package keyed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

const rule = "not-linearizable"

// Shrinking and confirming get what time the searches left, within these
// bounds. There is a least, since an undecided key leaves none.
const (
	leastTime       = 300 * time.Millisecond
	mostShrinkTime  = 10 * time.Second
	mostConfirmTime = time.Second
)

// explain finds the witness of an illegal key, whose search stuck at the row
// frontier. It reports false if the plain model accepts the witness after all.
func explain(ctx context.Context, job result.Job, k *key, frontier int64, timeLeft time.Duration) (result.Finding, bool) {
	timeLeft = max(timeLeft, leastTime)
	shrinking, cancel := context.WithTimeout(ctx, min(timeLeft, mostShrinkTime))
	defer cancel()
	s := newSources(k)
	witness := k.with(s.shrink(shrinking, search.NewBudget(shrinking, 0, job.MemoryBytes), frontier))

	f := result.Finding{Rule: rule}
	if shrinking.Err() != nil {
		f.Notes = append(f.Notes, "Shrinking ran out of time, so fewer operations may prove this.")
	}
	budget := search.NewBudget(ctx, min(timeLeft, mostConfirmTime), job.MemoryBytes)
	switch budget.Check(witness.plainModel(), witness.plainHistory()) {
	case search.Legal:
		return f, false
	case search.Illegal:
		f.Page = search.Picture(witness.plainModel(), witness.plainHistory())
	default:
		f.Notes = append(f.Notes, "The witness has too many orders for a second, plain search to confirm and draw it.")
	}
	e := &explanation{sources: s, witness: witness, budget: budget}
	f.Summary = e.sentence()
	if k.name != "" {
		f.Summary = "on " + k.title() + ", " + f.Summary
	}
	f.Summary, f.Notes = strings.ToUpper(f.Summary[:1])+f.Summary[1:]+".", append(f.Notes, e.notes...)
	for _, o := range witness.ops {
		f.Witness = append(f.Witness, k.logged(o))
	}
	return f, true
}

type explanation struct {
	sources *sources
	witness *key
	budget  *search.Budget
	notes   []string
}

func (e *explanation) sentence() string {
	suspects := slices.DeleteFunc(slices.Clone(e.witness.ops), func(o *operation) bool {
		_, observes := o.observed()
		return !observes || !o.ok()
	})
	slices.SortFunc(suspects, func(a, b *operation) int { return cmp.Compare(b.ret, a.ret) })
	const maxSuspects = 8
	for _, reason := range []func(*operation) string{e.withoutSource, e.replacedTwice, e.missedChange, e.outOfReach} {
		for _, o := range suspects[:min(len(suspects), maxSuspects)] {
			if text := reason(o); text != "" {
				return text
			}
		}
	}
	return fmt.Sprintf("no order of these %d operations both respects their times and explains what they found", len(e.witness.ops))
}

func claim(o *operation, shown string) string {
	if o.kind == formats.CAS {
		return fmt.Sprintf("client %d's compare-and-set found %s", o.client, shown)
	}
	return fmt.Sprintf("client %d read %s", o.client, shown)
}

// withoutSource explains an operation that no write in the whole log can account for.
func (e *explanation) withoutSource(o *operation) string {
	k := e.sources.key
	text, _ := o.observed()
	found, hint := e.sources.of(o, o.ret)
	if k.appends || len(found) > 0 {
		return ""
	}
	said := claim(o, brief(text))
	isInitial := k.content(text) == k.content(k.initial)
	over := newSources(e.witness).overwriter(o)
	switch {
	case over != nil && hint == nil && isInitial:
		return fmt.Sprintf("%s, the first value, after client %d had finished writing %s", said, over.client, brief(over.data))
	case over != nil && hint != nil && hint.end() < over.call:
		return fmt.Sprintf("%s after client %d had finished replacing it with %s", said, over.client, brief(over.data))
	case isInitial:
		return ""
	case hint != nil && hint.call > o.ret:
		if e.sources.overwriter(o) == nil {
			e.noteInitial(text)
		}
		return said + " before anyone had begun to write it"
	case hint != nil:
		return ""
	}
	for _, w := range k.ops {
		if w.phase == formats.Fail && w.kind != formats.Read && k.content(w.data) == k.content(text) && w.call < o.ret {
			return fmt.Sprintf("%s, but client %d was told that its write of that value (operation %d) had failed", said, w.client, w.id)
		}
	}
	if e.sources.overwriter(o) == nil {
		e.noteInitial(text)
	}
	return said + ", which nobody wrote"
}

func (e *explanation) noteInitial(text string) {
	e.notes = append(e.notes, fmt.Sprintf("The first value is taken to be %s. If it is %s, open the history with a write of that.", brief(e.witness.initial), brief(text)))
}

// replacedTwice explains a lost update: two compare-and-sets that both took away one write's value.
func (e *explanation) replacedTwice(o *operation) string {
	k := e.witness
	old := k.content(o.expect)
	if k.appends || o.kind != formats.CAS || k.content(o.data) == old {
		return ""
	}
	var rival *operation
	writes := 0
	if k.content(k.initial) == old {
		writes++
	}
	for _, other := range k.ops {
		if other.mutates() && k.content(other.data) == old {
			writes++
		} else if other != o && other.kind == formats.CAS && other.ok() && k.content(other.expect) == old {
			rival = other
		}
	}
	if rival == nil || writes != 1 {
		return ""
	}
	return fmt.Sprintf("clients %d and %d both succeeded with a compare-and-set from %s, but that value was there only once", rival.client, o.client, brief(o.expect))
}

// missedChange explains a text that shows nothing of an append or a write that was over before it was read.
func (e *explanation) missedChange(o *operation) string {
	k := e.sources.key
	if !k.appends {
		return ""
	}
	text, _ := o.observed()
	seen := k.content(text)
	for _, change := range slices.Backward(e.witness.ops) {
		if !change.mutates() || change.end() > o.call || change.kind == formats.Append && strings.Contains(seen, k.content(change.data)) {
			continue
		}
		excused := slices.ContainsFunc(e.sources.pieces, func(w *operation) bool {
			return w.kind != formats.Append && w.end() > change.call && w.call < o.ret && strings.HasPrefix(seen, k.content(w.data))
		})
		if !excused && change.kind == formats.Append {
			return fmt.Sprintf("%s, which client %d had finished appending", claim(o, "a text without "+brief(change.data)), change.client)
		} else if !excused {
			return fmt.Sprintf("%s after client %d had finished writing %s", claim(o, brief(text)), change.client, brief(change.data))
		}
	}
	return ""
}

// outOfReach explains an operation by the values that the rest of the witness can offer it.
func (e *explanation) outOfReach(o *operation) string {
	k := e.witness
	offered := map[string]bool{}
	model := k.plainModel()
	step := model.Step
	model.Step = func(state, input, output any) (bool, any) {
		if input.(*operation) == o {
			offered[state.(string)] = true
			return false, state
		}
		return step(state, input, output)
	}
	text, _ := o.observed()
	seen := k.content(text)
	if e.budget.Check(model, k.plainHistory()) != search.Illegal || len(offered) == 0 || offered[seen] {
		return ""
	}
	values := slices.Sorted(maps.Keys(offered))
	show := func(content string) string { return brief(k.text(content)) }
	if k.appends {
		// Long texts differ far from their start, so show the nearest one, from where it parts.
		nearest := slices.MaxFunc(values, func(a, b string) int { return cmp.Compare(sharedBytes(a, seen), sharedBytes(b, seen)) })
		if from := sharedBytes(nearest, seen) - maxBriefRunes/3; from > 0 {
			show = func(content string) string { return "..." + brief(k.text(strings.ToValidUTF8(content[from:], ""))) }
		}
		if len(values) > 1 {
			return fmt.Sprintf("%s, but no order of the other operations shown comes nearer than %s", claim(o, show(seen)), show(nearest))
		}
	}
	const maxValues = 4
	var shown []string
	for _, content := range values[:min(len(values), maxValues)] {
		shown = append(shown, show(content))
	}
	if more := len(values) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("%d more", more))
	}
	return fmt.Sprintf("%s, but by then the other operations shown can leave only %s", claim(o, show(seen)), strings.Join(shown, " or "))
}

func sharedBytes(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

const maxBriefRunes = 40

// brief makes a text from a log fit for a sentence.
func brief(text string) string { return clip(text, maxBriefRunes) }

func clip(text string, maxRunes int) string {
	short := fmt.Sprintf("%.*s", maxRunes, text)
	if len(short) < len(text) {
		short += "..."
	}
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return utf8.RuneError
		}
		return r
	}, short)
}
