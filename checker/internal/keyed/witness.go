package keyed

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// Rule names every finding of this package.
const Rule = "not-linearizable"

// Shrinking and confirming get what time the searches left, within these
// bounds. There is a least, since an undecided key leaves none.
const (
	leastTime       = 300 * time.Millisecond
	mostShrinkTime  = 10 * time.Second
	mostConfirmTime = time.Second
)

const maxDrawnBytes = 120

// witness is an illegal part of a key, with its operations as the log has them.
type witness struct {
	values
	key     *key
	sources *linearize.Sources
	// History has Texts, whether the key does or not.
	linearize.History
	logged map[uint64]*formats.Operation
	// refused holds, by its hash, the first failed write of each value that the witness found.
	refused map[uint64]formats.Event
	budget  *search.Budget
	notes   []string
}

// explain finds the witness of a key that is illegal near the time stuck. It
// returns no finding if the plain model accepts the witness after all.
func explain(ctx context.Context, job result.Job, k *key, stuck int64, timeLeft time.Duration) (*result.Finding, error) {
	w := &witness{values: valuesOf(job.Log.Header()), key: k, sources: linearize.NewSources(k.History)}
	// A long key takes a while just to look through.
	timeLeft = max(timeLeft, leastTime+time.Duration(len(k.Ops))*time.Microsecond)
	shrinking, cancel := context.WithTimeout(ctx, min(timeLeft, mostShrinkTime))
	defer cancel()
	budget := search.NewBudget(shrinking, 0, job.MemoryBytes)
	w.History = w.sources.ShrinkNear(shrinking, budget, stuck)
	if k.isRow {
		w.History = w.Unchained(shrinking, budget)
	}

	f := &result.Finding{Rule: Rule}
	if shrinking.Err() != nil {
		f.Notes = append(f.Notes, "Shrinking ran out of time, so fewer operations may prove this.")
	}
	// The violation is certain, so an interruption must not lose it.
	if err := w.fetch(context.WithoutCancel(ctx), job.Reopen); err != nil {
		return nil, fmt.Errorf("reading the log again for a witness: %w", err)
	}
	w.dropConditions()
	w.budget = search.NewBudget(ctx, min(timeLeft, mostConfirmTime), job.MemoryBytes)
	switch w.Check(w.budget) {
	case search.Legal:
		return nil, nil
	case search.Illegal:
		f.Page = w.PictureOfTexts(
			func(op *linearize.Op) string { return describe.Operation(job.Log.Header().Model, *w.logged[op.ID]) },
			func(content string) string { return describe.Text(w.text(content), maxDrawnBytes) })
	default:
		f.Notes = append(f.Notes, "The witness has too many orders for a second, plain search to confirm and draw it.")
	}
	f.Summary = w.sentence()
	if k.name != "" {
		f.Summary = "on " + k.title() + ", " + f.Summary
	}
	f.Summary, f.Notes = strings.ToUpper(f.Summary[:1])+f.Summary[1:]+".", append(f.Notes, w.notes...)
	for _, op := range w.Ops {
		f.Witness = append(f.Witness, *w.logged[op.ID])
	}
	return f, nil
}

// fetch finds the witness's operations in the log, and gives it their texts.
func (w *witness) fetch(ctx context.Context, open reread.Open) error {
	wanted, found, until := map[uint64]bool{}, map[uint64]bool{}, int64(0)
	for _, op := range w.Ops {
		if wanted[op.ID], until = true, max(until, op.Call); op.Return != linearize.Never {
			until = max(until, op.Return)
		}
		switch op.Kind {
		case linearize.Read:
			found[op.Value] = true
		case linearize.CAS:
			found[op.Expect] = true
		}
	}
	w.logged, w.refused = map[uint64]*formats.Operation{}, map[uint64]formats.Event{}
	texts := map[uint64]string{}
	err := reread.Select(ctx, open, func(call *formats.Event, row uint64) reread.Choice {
		switch d := detail(call); {
		case int64(row) >= until:
			return reread.Stop
		case wanted[call.ID], call.Op != formats.Read && d.Key == w.key.name && found[w.hash(d.Data)]:
			return reread.Take
		}
		return reread.Skip
	}, func(op *formats.Operation) bool {
		asked := detail(&op.Call)
		if wanted[op.Call.ID] {
			w.logged[op.Call.ID] = reread.Keep(op)
			for _, text := range []string{asked.Data, asked.Expect, detail(&op.Outcome).Data} {
				texts[w.hash(text)] = text
			}
		} else if first, met := w.refused[w.hash(asked.Data)]; op.Outcome.Phase == formats.Fail && (!met || op.Call.ID < first.ID) {
			w.refused[w.hash(asked.Data)] = op.Call
		}
		return true
	})
	if err == nil && len(w.logged) != len(wanted) {
		err = reread.ErrChanged
	}
	if w.Ops = slices.Clone(w.Ops); err == nil && w.Texts == nil {
		w.History = w.spell(w.History, texts, false)
	}
	return err
}

// dropConditions makes a write of each logged compare-and-set that the witness has as one, so that it is the same proof as a log of its own.
func (w *witness) dropConditions() {
	dropped := false
	for _, op := range w.Ops {
		if logged := w.logged[op.ID]; op.Kind == linearize.Write && logged.Call.Op == formats.CAS {
			logged.Call.Op, logged.Call.Detail.Expect, dropped = formats.Write, "", true
			if logged.Outcome.Phase != 0 {
				logged.Outcome.Op = formats.Write
			}
		}
	}
	if dropped {
		w.notes = append(w.notes, "A write stands for a compare-and-set whose condition the proof does not need.")
	}
}

// text is the reverse of content.
func (w *witness) text(content string) string {
	if w.key.appends || content == "" {
		return strconv.Quote(content)
	}
	return content
}
