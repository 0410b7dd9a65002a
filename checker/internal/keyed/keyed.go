// Package keyed decides whether histories of registers and key-value stores,
// such as Jepsen's, are linearizable. Each key is searched by itself.
//
// A failed operation had no effect, and proves nothing of the value either. An
// unknown one may take effect at any time after its call, or never. A key
// starts as nil, or as the header's setting "initial" says.
//
// Package linearize does the deciding. This one turns a log into its histories,
// and an illegal one into a finding, which the plain model must confirm.
package keyed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// smallOps is the longest log that goes straight to porcupine.
const smallOps = 2000

// Decide checks a log of the register, cas-register or kv model.
func Decide(ctx context.Context, job result.Job) (result.Result, error) {
	h, err := gather(ctx, job.Log, job.MemoryBytes/2)
	if err != nil {
		return result.Result{}, err
	}
	budget := search.NewBudget(ctx, job.Timeout, job.MemoryBytes)
	budget.Reserve(min(h.heldBytes, job.MemoryBytes/2))
	plan := linearize.Plan{Methods: []linearize.Method{linearize.Pruned}, Jobs: job.Jobs, OnIllegal: job.OnViolation}
	if h.calls > smallOps && job.Engine != result.Porcupine {
		plan.Methods = []linearize.Method{linearize.StampOrder, linearize.Frontier, linearize.Pruned}
	}
	histories := make([]linearize.History, len(h.keys))
	for i, k := range h.keys {
		histories[i] = k.History
	}
	answers := plan.Decide(ctx, budget, histories)

	ended := map[search.Outcome][]*key{}
	first := -1
	for i, a := range answers {
		ended[a.Outcome] = append(ended[a.Outcome], h.keys[i])
		if a.Outcome == search.Illegal && (first < 0 || a.Stuck < answers[first].Stuck) {
			first = i
		}
	}
	r := result.Result{Engine: linearize.Engine(answers), Evidence: h.evidence(len(ended[search.Legal]))}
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
	finding, err := explain(ctx, job, h.keys[first], answers[first].Stuck, budget.Left())
	if err != nil {
		return r, err
	} else if finding == nil {
		r.Reasons = append(r.Reasons, h.keys[first].disagreement())
		return r, nil
	}
	finding.Count = uint64(len(ended[search.Illegal]))
	if others := slices.DeleteFunc(ended[search.Illegal], func(k *key) bool { return k == h.keys[first] }); len(others) > 0 {
		finding.Notes = append(finding.Notes, "Also not linearizable: "+names(others)+".")
	}
	r.Findings = []result.Finding{*finding}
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
		list = append(list, describe.Value(cmp.Or(k.name, "nil")))
	}
	text := "keys " + strings.Join(list, ", ")
	if more := len(keys) - len(list); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
