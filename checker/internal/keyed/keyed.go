// Package keyed decides whether histories of registers and key-value stores,
// such as Jepsen's, are linearizable. Each key is searched by itself.
//
// A failed operation had no effect, and proves nothing of the value either. An
// unknown one may take effect at any time after its call, or never. A key
// starts as nil, or as the header's setting "initial" says.
//
// There are two models. The plain one defines what is legal, and confirms and
// draws every witness. The pruned one accepts the same histories and spares
// the search most of its choices.
package keyed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// Decide checks a log of the register, cas-register or kv model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	h, err := gather(ctx, job.Log, job.MemoryBytes/2)
	if err != nil {
		return result.Result{}, err
	}
	budget := search.NewBudget(ctx, job.Timeout, job.MemoryBytes)
	budget.Reserve(min(h.heldBytes, job.MemoryBytes/2))
	searches := make([]progress, len(h.keys))
	outcomes := budget.Each(len(h.keys), job.Jobs, func(i int, b *search.Budget) search.Outcome {
		outcome := searches[i].decide(ctx, h.keys[i], b)
		if outcome == search.Illegal {
			job.OnViolation()
		}
		return outcome
	})

	ended := map[search.Outcome][]*key{}
	first := -1
	for i, outcome := range outcomes {
		ended[outcome] = append(ended[outcome], h.keys[i])
		if outcome == search.Illegal && (first < 0 || searches[i].frontier < searches[first].frontier) {
			first = i
		}
	}
	r := result.Result{Engine: "porcupine", Evidence: h.evidence(len(ended[search.Legal]))}
	for _, limit := range []search.Outcome{search.OutOfTime, search.OutOfMemory} {
		if keys := ended[limit]; len(keys) > 0 {
			r.Reasons = append(r.Reasons, fmt.Sprintf("%s went undecided: %s", names(keys), budget.Advice(limit)))
		}
	}
	if h.full {
		r.Reasons = append(r.Reasons, fmt.Sprintf("only the first %d operations fit in memory: split the history by key, or raise --memory", h.calls))
	}
	if first < 0 {
		if h.observations == 0 {
			r.Reasons = append(r.Reasons, "no read or compare-and-set succeeded, so the history proves nothing")
		}
		return r, nil
	}
	finding, confirmed := explain(ctx, job, h.keys[first], searches[first].frontier, budget.Left())
	if !confirmed {
		r.Reasons = append(r.Reasons, "two searches disagree about "+h.keys[first].title()+": please report this as a bug in Stampede, with the history")
		return r, nil
	}
	finding.Count = uint64(len(ended[search.Illegal]))
	if others := slices.DeleteFunc(ended[search.Illegal], func(k *key) bool { return k == h.keys[first] }); len(others) > 0 {
		finding.Notes = append(finding.Notes, "Also not linearizable: "+names(others)+".")
	}
	r.Findings = []result.Finding{finding}
	return r, nil
}

func (h *history) evidence(legalKeys int) []result.Figure {
	figures := []result.Figure{
		{Name: "observations", Label: "reads and compare-and-sets succeeded", Count: h.observations},
		{Name: "failed", Label: "operations failed", Count: h.failed},
		{Name: "unknown", Label: "operations have an unknown outcome", Count: h.calls - h.succeeded - h.failed},
	}
	if len(h.keys) > 1 {
		figures = append(figures, result.Figure{Name: "keys_linearizable", Label: "keys are linearizable", Count: int64(legalKeys), Of: int64(len(h.keys))})
	}
	return figures
}

// names lists the first few keys.
func names(keys []*key) string {
	const maxNames = 10
	if len(keys) == 1 {
		return keys[0].title()
	}
	var list []string
	for _, k := range keys[:min(len(keys), maxNames)] {
		list = append(list, brief(k.label()))
	}
	text := "keys " + strings.Join(list, ", ")
	if more := len(keys) - len(list); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
