// Package result is the vocabulary shared by everything that decides or reports.
package result

import (
	"slices"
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

// Result is all that was learned from one log. It encodes as a line of `stampede check --json`.
type Result struct {
	Log      string           `json:"log"`
	Verdict  Verdict          `json:"verdict"`
	Contract formats.Contract `json:"contract"`
	Model    formats.Model    `json:"model"`
	// Ops counts calls.
	Ops      uint64    `json:"ops"`
	Findings []Finding `json:"findings"`
	// Title names an inconclusive result in words that are the same from run to run.
	Title string `json:"title,omitempty"`
	// Reasons say why the verdict is invalid or inconclusive, and what to do next.
	Reasons []string `json:"reasons,omitempty"`
	// Output is the last of the server's in a run that ended early without a finding.
	Output []string `json:"output,omitempty"`
	// Notes are what else there is to know of the run, such as that it was stopped early.
	Notes []string `json:"notes,omitempty"`
	// NotTested is what a pass says nothing about, such as commands that were never sent.
	NotTested []string `json:"not_tested,omitempty"`
	// Engine names what decided: porcupine, stamp-order, frontier, regular or bounds.
	Engine string `json:"engine,omitempty"`
	// Evidence is what the verdict rests on.
	Evidence []Figure       `json:"evidence,omitempty"`
	Header   formats.Header `json:"header,omitzero"`
	// Stable and Linearizable are yes, no or undecided, and never change the verdict. Stable is given under the
	// relaxed contract, and says whether the log is regular too. Linearizable is given under both of those.
	Stable       string `json:"stable,omitempty"`
	Linearizable string `json:"linearizable,omitempty"`
}

// Figure is one measured count that a verdict rests on, such as the reads that raced a write.
type Figure struct {
	// Name is stable, in snake case, for scripts. One that ends in _bytes is a size.
	Name string `json:"name"`
	// Label is the same for people, and follows the number: "reads raced a write".
	Label string `json:"label"`
	Count int64  `json:"count"`
	// Of is the whole of which Count is a share, or 0.
	Of int64 `json:"of,omitempty"`
}

// Finding is one kind of violation, with the proof of its first occurrence.
type Finding struct {
	Rule string `json:"rule"`
	// Title is the same from run to run: it has no addresses, process ids or times.
	Title   string `json:"title,omitempty"`
	Summary string `json:"summary"`
	// Count is the number of occurrences grouped here. In a block log they are reads.
	Count uint64 `json:"count"`
	// Witness is in call order and keeps the IDs, rows and times of the log.
	// Its block ranges are narrowed to the block that proves the violation.
	// As a log of its own, under the same header, it breaks the same rule.
	Witness []formats.Operation `json:"witness"`
	// Suspects are guesses at the requests that caused a finding in a block log,
	// likeliest first and with their whole ranges. They are no part of the proof.
	Suspects []formats.Operation `json:"suspects,omitempty"`
	// Requests are the operations of a block log's Witness with their whole ranges.
	Requests []formats.Operation `json:"requests,omitempty"`
	// Damage gives, for people, the extent and the alignment of what the witness's read found wrong.
	Damage string `json:"damage,omitempty"`
	// Damaged lists the first stretches of that, in order.
	Damaged []Range `json:"damaged,omitempty"`
	// Destroyed is the write whose place misdirected or corrupt data has taken.
	Destroyed *formats.Operation `json:"destroyed,omitempty"`
	// Blocks are the witness's block, and then a sample of the others at fault.
	Blocks []uint64 `json:"blocks,omitempty"`
	// Notes are caveats and hints, such as an assumption that the finding depends on.
	Notes []string `json:"notes,omitempty"`
	// Output is what a server that died, or a guest's console, said last.
	Output []string `json:"output,omitempty"`
	// Note is the event of the log on which such a finding rests, with its Witness, and NoteRow its position.
	Note    *formats.Event `json:"-"`
	NoteRow uint64         `json:"-"`
	// Picture is the path of porcupine's page, once a report has written it.
	Picture string `json:"picture,omitempty"`
	// Page is porcupine's page of the witness, with all text escaped, or nil where it does not apply.
	Page []byte `json:"-"`
}

// Range is some blocks in a row.
type Range struct {
	Block uint64 `json:"block"`
	Count uint64 `json:"count"`
}

// Rules lists the rules that the findings break, sorted and once each.
func (r Result) Rules() []string {
	rules := []string{}
	for _, f := range r.Findings {
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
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
	// AllowUnstable waives every rule that two reads agree.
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
