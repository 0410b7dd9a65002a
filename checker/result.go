package checker

import "github.com/stampede/stampede/checker/internal/result"

// Verdict is the answer for one log. The zero Verdict is not a pass.
type Verdict = result.Verdict

// The verdicts.
const (
	Pass         = result.Pass
	Violation    = result.Violation
	Invalid      = result.Invalid
	Inconclusive = result.Inconclusive
)

// Result is all that was learned from one log: above all its Verdict, and the Findings or Reasons for that.
// It encodes as a line of `stampede check --json`. For all fields, see `go doc ./checker/internal/result Result`.
type Result = result.Result

// Finding is one kind of violation: the Rule that was broken, a Summary, and the Witness of its first occurrence.
type Finding = result.Finding

// Figure is one measured Count that a verdict rests on, under a Name that stays the same.
type Figure = result.Figure
