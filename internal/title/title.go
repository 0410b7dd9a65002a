// Package title makes the titles by which results are grouped: one line that is the same from run to run.
package title

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	folders = regexp.MustCompile(`(^|[\s"'(=])\.{0,2}/(?:[^\s"']*/)?`)
	// A number stays if it is part of a name, as in qcow2.
	numbers    = regexp.MustCompile(`\b(?:0x[[:xdigit:]]+|[[:xdigit:]]{8,}|\d+(?:[.,]\d+|[hm]\d+)*(?:[mnµ]?s|[hm])?)\b`)
	singular   = regexp.MustCompile(`\bN (block|request|read|key|operation|command)\b`)
	flagPrefix = regexp.MustCompile(`^--\S+(?: \S+)?: `)
	clause     = regexp.MustCompile(`[;:] |, so |\n`)
)

// Of takes the addresses, process ids, times and folders out of a line.
func Of(line string) string {
	line = numbers.ReplaceAllString(folders.ReplaceAllString(line, "$1"), "N")
	return fmt.Sprintf("%.160s", strings.Join(strings.Fields(line), " "))
}

// OfReason is Of the first clause of a sentence, which leaves out its details and its advice. A flag before a colon is no clause.
func OfReason(sentence string) string {
	flag := flagPrefix.FindString(sentence)
	return singular.ReplaceAllString(Of(flag+clause.Split(sentence[len(flag):], 2)[0]), "N ${1}s")
}

type titledError struct {
	error
	title string
}

func (e titledError) Unwrap() error { return e.error }

// With gives a title to an error whose first clause would vary.
func With(title string, err error) error { return titledError{err, title} }

// Given is the title that an error was given, or empty.
func Given(err error) string {
	titled, _ := errors.AsType[titledError](err)
	return titled.title
}
