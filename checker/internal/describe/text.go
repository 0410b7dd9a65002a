// Package describe is the one place where an operation or a value becomes
// words, so that a finding's sentence, its timeline and its picture agree.
//
// Any text may come from a hostile log. What this package returns is bounded,
// is one line, and holds nothing that a terminal obeys. It is not HTML.
package describe

import (
	"strings"

	"github.com/stampede/stampede/internal/text"
)

// maxValueBytes is the most shown of one key, value or error code.
const maxValueBytes = 48

// Text shows up to maxBytes of a text from a log.
func Text(s string, maxBytes int) string { return text.Line(s, maxBytes) }

// Value shows a key, a value or an error code from a log.
func Value(value string) string {
	if value == "" {
		return `""`
	}
	return text.Line(value, maxValueBytes)
}

// List joins words as a sentence does: "a, b and c", where last is "and".
func List(words []string, last string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + last + " " + words[len(words)-1]
}
