// Package result is the vocabulary shared by everything that decides or reports.
package result

import (
	"time"

	"github.com/stampede/stampede/formats"
)

// Verdict is the answer for one log. The zero Verdict is not a pass.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Violation    Verdict = "violation"
	Invalid      Verdict = "invalid"
	Inconclusive Verdict = "inconclusive"
)

// Result is all that was learned from one log. Package checker publishes it,
// Figure and Finding field for field, so a change here is made there too.
type Result struct {
	Log      string           `json:"log"`
	Verdict  Verdict          `json:"verdict"`
	Contract formats.Contract `json:"contract"`
	Model    formats.Model    `json:"model"`
	// Ops counts calls.
	Ops      uint64    `json:"ops"`
	Findings []Finding `json:"findings"`
	// Reasons say why the verdict is invalid or inconclusive, and what to do next.
	Reasons []string `json:"reasons,omitempty"`
	// Notes are what the recorder said of a run without a finding, such as that it was stopped early.
	Notes []string `json:"notes,omitempty"`
	// NotTested is what a pass says nothing about, such as commands that were never sent.
	NotTested []string `json:"not_tested,omitempty"`
	// Engine names what decided: porcupine, stamp-order, frontier, regular or bounds.
	Engine string `json:"engine,omitempty"`
	// Evidence is what the verdict rests on.
	Evidence []Figure       `json:"evidence,omitempty"`
	Header   formats.Header `json:"header,omitzero"`
	// Linearizable is yes, no or undecided under the regular contract, whose verdict it never changes.
	Linearizable string `json:"linearizable,omitempty"`
}

// Figure is one measured count, such as the reads that raced a write.
type Figure struct {
	// Name is stable, in snake case, for scripts.
	Name string `json:"name"`
	// Label is the same for people, and follows the number: "reads raced a write".
	Label string `json:"label"`
	Count int64  `json:"count"`
	// Of is the whole of which Count is a share, or 0.
	Of int64 `json:"of,omitempty"`
}

// Finding is one kind of violation, with the proof of its first occurrence.
type Finding struct {
	Rule    string `json:"rule"`
	Summary string `json:"summary"`
	// Count is the number of occurrences grouped here.
	Count uint64 `json:"count"`
	// Witness is in call order and keeps the IDs, rows and times of the log.
	// Its block ranges are narrowed to the block that proves the violation.
	// As a log of its own, under the same header, it breaks the same rule.
	Witness []formats.Operation `json:"witness"`
	// Suspects are guesses at the requests that caused it, likeliest first, with their whole ranges. Deciders leave them out.
	Suspects []formats.Operation `json:"suspects,omitempty"`
	// Requests are the operations of Witness with their whole ranges. Deciders leave them out.
	Requests []formats.Operation `json:"requests,omitempty"`
	// Damage gives, for people, the extent and the alignment of what the witness's read found wrong.
	Damage string `json:"damage,omitempty"`
	// Blocks are the witness's block, and then a sample of the others at fault.
	Blocks []uint64 `json:"blocks,omitempty"`
	// Notes are caveats and hints, such as an assumption that the finding depends on.
	Notes []string `json:"notes,omitempty"`
	// Picture is the path of porcupine's page, once a report has written it.
	Picture string `json:"picture,omitempty"`
	// Page is porcupine's page of the witness, with all text escaped, or nil where it does not apply.
	Page []byte `json:"-"`
}

// Engine chooses how linearizability is decided.
type Engine string

// The engines.
const (
	Auto      Engine = "auto"
	Porcupine Engine = "porcupine"
)

// Job is one log to decide, with every setting resolved.
//
// A decider reads Log to its end and returns Findings, Evidence, Engine and
// the Reasons that rule out a pass. Its caller fills in the rest, derives the
// Verdict, and deals with cut, damaged and aborted logs: Log and the readers
// from Reopen all end with io.EOF after the last good event. A decider's error
// means that the log makes no sense under its model.
type Job struct {
	Log formats.Reader
	// Reopen reads the same events again, once Log has ended. The decider closes the Reader.
	Reopen   func() (formats.Reader, error)
	Contract formats.Contract
	Engine   Engine
	// AllowUnstable waives the regular contract's rule that reads at rest agree.
	AllowUnstable bool
	// AllowUnzeroed excuses any content in blocks that the run has never written, as thin storage that does not zero new chunks needs.
	AllowUnzeroed bool
	// Timeout and MemoryBytes bound all the searches of the log together.
	Timeout     time.Duration
	MemoryBytes int64
	// Jobs is the number of cores to use.
	Jobs int
	// OnViolation is called, from any goroutine, as soon as a violation is certain. It is never nil.
	OnViolation func()
}
