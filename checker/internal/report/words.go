// Package report presents results: as text for a terminal, JSON for scripts,
// JUnit XML for CI systems and a page for a browser.
//
// Every text in a result may come from a hostile log, so each form escapes and
// bounds what it shows. The package writes only to the writer it is given.
package report

import (
	"fmt"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// The most bytes shown of one text.
const (
	maxLabelBytes    = 48
	maxNameBytes     = 300
	maxSentenceBytes = 1200
)

func name(text string) string     { return describe.Text(text, maxNameBytes) }
func sentence(text string) string { return describe.Text(text, maxSentenceBytes) }

// standalone is a sentence that follows no label.
func standalone(text string) string { return strings.TrimSuffix(capital(sentence(text)), ".") + "." }

func capital(text string) string {
	if text != "" && 'a' <= text[0] && text[0] <= 'z' {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

// paragraph is a sentence that keeps its line breaks, such as a server's last output.
func paragraph(text string) []string {
	const maxLines = 30
	lines := strings.SplitN(strings.TrimRight(text, "\n"), "\n", maxLines)
	for i := range lines {
		lines[i] = sentence(lines[i])
	}
	return lines
}

// output is the lines of a server or a console.
func output(lines []string) string {
	const maxLines, maxLineBytes = 60, 400
	var shown []string
	for _, line := range lines[:min(len(lines), maxLines)] {
		shown = append(shown, describe.Text(line, maxLineBytes))
	}
	return strings.Join(shown, "\n")
}

// figure gives a figure's amount, and what follows it.
func figure(f result.Figure) pair {
	amount := describe.Number[int64]
	if strings.HasSuffix(f.Name, "_bytes") {
		amount = describe.Size[int64]
	}
	if f.Of <= 0 {
		return pair{name(f.Label), amount(f.Count)}
	}
	return pair{fmt.Sprintf("%s (%s of %s)", name(f.Label), describe.Share(float64(f.Count), float64(f.Of)), amount(f.Of)), amount(f.Count)}
}

// asides say which stricter contracts a pass met too.
func asides(r result.Result) (all []pair) {
	for _, a := range []pair{{"stable", r.Stable}, {"linearizable", r.Linearizable}} {
		if a.Value != "" && r.Verdict == result.Pass {
			all = append(all, pair{a.Name + " too", name(a.Value)})
		}
	}
	return all
}

type pair struct{ Name, Value string }

// occurrences says what a finding's count counts, or nothing if it is the only one.
func occurrences(model formats.Model, f result.Finding) string {
	noun := "such key"
	switch {
	case f.Count < 2:
		return ""
	case f.Note != nil:
		noun = "such report"
	case f.Rule == "map-refused":
		noun = "such request"
	case model == formats.ModelBlock:
		noun = "such read"
	case model == formats.ModelCounter:
		noun = "such case"
	}
	return "first of " + describe.Count(f.Count, noun)
}

// headline is a finding in one sentence.
func headline(model formats.Model, f result.Finding) string {
	if times := occurrences(model, f); times != "" {
		return fmt.Sprintf("%s (%s): %s", name(f.Rule), times, sentence(f.Summary))
	}
	return name(f.Rule) + ": " + sentence(f.Summary)
}

// scope says how much was checked, and against what.
func scope(r result.Result) string {
	var parts []string
	if r.Ops > 0 || r.Verdict != result.Invalid {
		parts = append(parts, describe.Count(r.Ops, "operation"))
	}
	if r.Model != "" {
		parts = append(parts, name(string(r.Model))+" model")
	}
	if r.Contract != "" {
		parts = append(parts, name(string(r.Contract))+" contract")
	}
	if r.Engine != "" && r.Engine != string(r.Contract) && r.Contract != formats.Relaxed {
		parts = append(parts, "decided by "+name(r.Engine))
	}
	return strings.Join(parts, ", ")
}
