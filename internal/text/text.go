// Package text keeps what a log, a server or another machine says from
// steering a terminal. What it returns is not HTML.
package text

import (
	"strconv"
	"strings"
)

// Indent begins each line of a Quote.
const Indent = "    "

// Line spells out whatever a terminal would obey or hide, such as escape
// sequences and changes of direction, and cuts the text short after maxBytes.
func Line(text string, maxBytes int) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case b.Len() >= maxBytes:
			return b.String() + "..."
		case strconv.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Lines is Line for each line of a text, with tabs as spaces.
func Lines(text string) string {
	const maxLineBytes = 2000
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", " ").Replace(text), "\n")
	for i, line := range lines {
		lines[i] = Line(line, maxLineBytes)
	}
	return strings.Join(lines, "\n")
}

// Quote gives the last lines of a program's output that are not empty, each
// after a line break and an Indent, to go at the end of a message.
func Quote(output string, maxLines int) string {
	lines := strings.FieldsFunc(Lines(output), func(r rune) bool { return r == '\n' })
	var b strings.Builder
	for _, line := range lines[max(len(lines)-maxLines, 0):] {
		b.WriteString("\n" + Indent + line)
	}
	return b.String()
}
