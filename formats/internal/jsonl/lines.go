// Package jsonl reads and writes the lines of Stampede's JSON Lines. It knows
// their syntax, shapes and limits, and nothing of what a line means.
// docs/histories.md describes both forms.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/stampede/stampede/formats/internal/edn"
)

// maxLineBytes bounds one line of JSON Lines.
const maxLineBytes = 16 << 20

var errLineSize = fmt.Errorf("over the limit of %d MiB for one line", maxLineBytes>>20)

// Lines yields the objects of a JSON Lines text.
type Lines struct {
	scanner *bufio.Scanner
	// Number is that of the line last returned, and Ended says that it had its newline.
	Number int
	Ended  bool
	parser edn.Parser
	record edn.Record
}

// NewLines reads r, which begins on the line numbered first.
func NewLines(r io.Reader, first int) *Lines {
	l := &Lines{scanner: bufio.NewScanner(r), Number: first - 1}
	l.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	// A long line arrives in many pieces, and searched is how much of it is known to have no newline.
	searched := 0
	l.scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		n, line, err := bufio.ScanLines(data, atEOF)
		l.Ended = n > 0 && data[n-1] == '\n'
		return n, line, err
	})
	return l
}

// Next returns the next line that is not empty, or io.EOF.
func (l *Lines) Next() ([]byte, error) {
	for l.Number++; l.scanner.Scan(); l.Number++ {
		if line := bytes.TrimSpace(l.scanner.Bytes()); len(line) > 0 {
			return line, l.scanner.Err()
		}
	}
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errLineSize
	case err != nil:
		return nil, err
	}
	return nil, io.EOF
}

// Parse returns a line's object, which is valid until the next call.
func (l *Lines) Parse(line []byte) (*edn.Record, error) {
	v, err := l.parser.ParseJSON(line)
	if err != nil {
		return nil, err
	}
	l.record.Reset(v)
	return &l.record, l.record.Err()
}

// OnLine says where an error is.
func OnLine(number int, err error) error { return fmt.Errorf("line %d: %w", number, err) }
