package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
)

// maxFindings is how many findings a report for people spells out.
const maxFindings = 12

// Text writes the report for a terminal.
func Text(w io.Writer, r result.Result) error {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s: %s", name(r.Log), name(string(r.Verdict)))
	if s := scope(r); s != "" {
		fmt.Fprintf(&b, " (%s)", s)
	}
	b.WriteByte('\n')
	for _, reason := range r.Reasons {
		fmt.Fprintf(&b, "  %s\n", strings.Join(paragraph(reason), "\n    "))
	}
	writeOutput(&b, r.Output)
	for _, note := range firstFew(r.Notes) {
		fmt.Fprintf(&b, "  Note: %s\n", sentence(note))
	}
	shown := r.Findings[:min(len(r.Findings), maxFindings)]
	for _, f := range shown {
		writeFinding(&b, r, f)
	}
	if more := len(r.Findings) - len(shown); more > 0 {
		fmt.Fprintf(&b, "\n  ... and %s, which --json lists.\n", describe.Count(more, "more finding"))
	}
	if len(shown) > 0 && len(r.Evidence) > 0 {
		b.WriteByte('\n')
	}
	width := 0
	for _, f := range r.Evidence {
		width = max(width, len(figure(f).Value))
	}
	for _, f := range r.Evidence {
		fmt.Fprintf(&b, "  %*s %s\n", width, figure(f).Value, figure(f).Name)
	}
	if all := asides(r); len(all) > 0 {
		var answers []string
		for _, a := range all {
			answers = append(answers, capital(a.Name)+": "+a.Value+".")
		}
		fmt.Fprintf(&b, "  %s The contract does not require that.\n", strings.Join(answers, " "))
	}
	for _, gap := range firstFew(r.NotTested) {
		fmt.Fprintf(&b, "  Not tested: %s\n", sentence(gap))
	}
	_, err := b.WriteTo(w)
	return err
}

func writeFinding(b *bytes.Buffer, r result.Result, f result.Finding) {
	fmt.Fprintf(b, "\n  %s\n", headline(r.Model, f))
	if f.Damage != "" {
		fmt.Fprintf(b, "  %s\n", standalone(f.Damage))
	}
	writeOutput(b, f.Output)
	if t := newTimeline(r, f); len(t.Lanes) > 0 {
		var rows []string
		for _, l := range t.Lanes {
			if l.LeftOut > 0 {
				rows = append(rows, fmt.Sprintf("...\v\v(%s more)\v\v\v", describe.Number(l.LeftOut)))
			}
			rows = append(rows, strings.Join([]string{l.Who, bar(l), l.What, l.Place, l.Called, l.Took}, "\v"))
		}
		fmt.Fprintf(b, "\n%s\n    %s\n", table(rows), strings.Join(t.Captions, "\n    "))
	}
	for _, note := range f.Notes {
		fmt.Fprintf(b, "    Note: %s\n", sentence(note))
	}
	if f.Picture != "" {
		fmt.Fprintf(b, "    Picture: %s\n", sentence(f.Picture))
	}
	var rows []string
	for _, l := range suspectLanes(r, f) {
		rows = append(rows, strings.Join([]string{l.Who, l.What, l.Place, l.Called, l.Reason}, "\v"))
	}
	if len(rows) > 0 {
		fmt.Fprintf(b, "\n    Suspects, likeliest first. They are guesses, and no part of the proof:\n%s", table(rows))
	}
}

func writeOutput(b *bytes.Buffer, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(b, "  The last output:\n    %s\n", strings.ReplaceAll(output(lines), "\n", "\n    "))
	}
}

// table aligns rows whose columns are parted by vertical tabs, and drops the empty columns.
func table(rows []string) string {
	var aligned, indented strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	fmt.Fprintln(columns, strings.Join(rows, "\n"))
	_ = columns.Flush() // A strings.Builder does not fail.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintf(&indented, "    %s\n", strings.TrimRight(line, " \n"))
	}
	return indented.String()
}

func bar(l lane) string {
	const stepColumns = 2
	line, end := "-", "|"
	if l.Open {
		line, end = ".", ">"
	}
	return strings.Repeat(" ", l.From*stepColumns) + "|" + strings.Repeat(line, (l.To-l.From)*stepColumns-1) + end
}
