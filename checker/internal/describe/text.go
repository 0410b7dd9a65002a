// Package describe is the one place where an operation or a value becomes
// words, so that a finding's sentence, its timeline and its picture agree.
//
// Any text may come from a hostile log. What this package returns is bounded,
// is one line, and holds nothing that a terminal obeys. It is not HTML.
package describe

import (
	"strconv"
	"strings"
)

// maxValueBytes is the most shown of one key, value or error code.
const maxValueBytes = 48

// Text spells out whatever a terminal would obey or hide, such as escape
// sequences and changes of direction, and cuts the text short after maxBytes.
func Text(text string, maxBytes int) string {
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

// Value shows a key, a value or an error code from a log.
func Value(text string) string {
	if text == "" {
		return `""`
	}
	return Text(text, maxValueBytes)
}

// List joins words as a sentence does: "a, b and c", where last is "and".
func List(words []string, last string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + last + " " + words[len(words)-1]
}
