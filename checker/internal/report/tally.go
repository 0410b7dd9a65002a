package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
)

var bySeverity = []result.Verdict{result.Pass, result.Inconclusive, result.Invalid, result.Violation}

// severity is a position in bySeverity. What is no verdict at all counts as invalid.
func severity(v result.Verdict) int {
	if i := slices.Index(bySeverity, v); i >= 0 {
		return i
	}
	return slices.Index(bySeverity, result.Invalid)
}

// Worst is the verdict of several logs together. No logs prove nothing.
func Worst(results []result.Result) result.Verdict {
	if len(results) == 0 {
		return result.Inconclusive
	}
	worst := 0
	for _, r := range results {
		worst = max(worst, severity(r.Verdict))
	}
	return bySeverity[worst]
}

// Tally counts results by verdict, worst first.
func Tally(results []result.Result) string {
	counts := make([]int, len(bySeverity))
	for _, r := range results {
		counts[severity(r.Verdict)]++
	}
	var parts []string
	for i, n := range slices.Backward(counts) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", describe.Number(n), bySeverity[i]))
		}
	}
	return strings.TrimSuffix(describe.Count(len(results), "log")+": "+strings.Join(parts, ", "), ": ")
}
