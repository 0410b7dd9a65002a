package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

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
	for _, note := range firstFew(r.Notes) {
		fmt.Fprintf(&b, "  Note: %s\n", sentence(note))
	}
	shown := r.Findings[:min(len(r.Findings), maxFindings)]
	for _, f := range shown {
		writeFinding(&b, r, f)
	}
	if more := len(r.Findings) - len(shown); more > 0 {
		fmt.Fprintf(&b, "\n  ... and %s, which --json lists.\n", count(more, "more finding"))
	}
	if len(shown) > 0 && len(r.Evidence) > 0 {
		b.WriteByte('\n')
	}
	width := 0
	for _, f := range r.Evidence {
		width = max(width, len(number(f.Count)))
	}
	for _, f := range r.Evidence {
		fmt.Fprintf(&b, "  %*s %s\n", width, number(f.Count), figureLabel(f))
	}
	if r.Linearizable != "" && len(r.Findings) == 0 {
		fmt.Fprintf(&b, "  Linearizable too, which this contract does not require: %s\n", name(r.Linearizable))
	}
	_, err := b.WriteTo(w)
	return err
}

// headline is a finding in one sentence.
func headline(f result.Finding) string {
	if f.Count > 1 {
		return fmt.Sprintf("%s (first of %s): %s", name(f.Rule), number(f.Count), sentence(f.Summary))
	}
	return name(f.Rule) + ": " + sentence(f.Summary)
}

func writeFinding(b *bytes.Buffer, r result.Result, f result.Finding) {
	fmt.Fprintf(b, "\n  %s\n", headline(f))
	if len(f.Witness) > 0 {
		t := newTimeline(r, f.Witness)
		b.WriteByte('\n')
		writeLanes(b, t)
		b.WriteString("\n    ")
		if t.Place != "" {
			fmt.Fprintf(b, "All on %s. ", t.Place)
		}
		fmt.Fprintln(b, t.Clock)
	}
	if blocks := otherBlocks(f); blocks != "" {
		fmt.Fprintf(b, "    %s\n", blocks)
	}
	for _, note := range f.Notes {
		fmt.Fprintf(b, "    Note: %s\n", sentence(note))
	}
	if f.Picture != "" {
		fmt.Fprintf(b, "    Picture: %s\n", sentence(f.Picture))
	}
}

func otherBlocks(f result.Finding) string {
	const maxBlocks = 8
	if len(f.Blocks) < 2 {
		return ""
	}
	list := fmt.Sprint(f.Blocks[1:min(len(f.Blocks), 1+maxBlocks)])
	return "Other blocks with this fault include " + strings.ReplaceAll(strings.Trim(list, "[]"), " ", ", ") + "."
}

func writeLanes(b *bytes.Buffer, t timeline) {
	var table bytes.Buffer
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, l := range t.Lanes {
		if l.LeftOut > 0 {
			fmt.Fprintf(columns, "...\v\v(%s more)\v\v\v\n", number(l.LeftOut))
		}
		fmt.Fprintf(columns, "%s\v%s\v%s\v%s\v%s\v%s\n", l.Client, bar(l), l.What, l.Place, l.Called, l.Took)
	}
	_ = columns.Flush() // A bytes.Buffer does not fail.
	for line := range strings.Lines(table.String()) {
		fmt.Fprintf(b, "    %s\n", strings.TrimRight(line, " \n"))
	}
}

func bar(l lane) string {
	const stepColumns = 2
	line, end := "-", "|"
	if l.Open {
		line, end = ".", ">"
	}
	return strings.Repeat(" ", l.From*stepColumns) + "|" + strings.Repeat(line, (l.To-l.From)*stepColumns-1) + end
}
