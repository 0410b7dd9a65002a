package formats

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stampede/stampede/formats/internal/edn"
)

// maxLineBytes bounds one line of JSON Lines.
const maxLineBytes = 16 << 20

var errLineSize = fmt.Errorf("over the limit of %d MiB for one line", maxLineBytes>>20)

// jsonLines yields the objects of a JSON Lines text.
type jsonLines struct {
	scanner *bufio.Scanner
	// number is that of the line last returned, and ended says that it had its newline.
	number int
	ended  bool
	parser edn.Parser
	record edn.Record
}

func newJSONLines(t *textInput) *jsonLines {
	l := &jsonLines{scanner: bufio.NewScanner(t), number: t.start.Line - 1}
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
		l.ended = n > 0 && data[n-1] == '\n'
		return n, line, err
	})
	return l
}

// next returns the next line that is not empty, or io.EOF.
func (l *jsonLines) next() ([]byte, error) {
	for l.number++; l.scanner.Scan(); l.number++ {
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

// parse returns a line's object, which is valid until the next call.
func (l *jsonLines) parse(line []byte) (*edn.Record, error) {
	v, err := l.parser.ParseJSON(line)
	if err != nil {
		return nil, err
	}
	l.record.Reset(v)
	return &l.record, l.record.Err()
}

func onLine(number int, err error) error { return fmt.Errorf("line %d: %w", number, err) }

// longForm is the value of "form" that announces a row a line.
const longForm = "long"

// headerLine opens the long form, and may open the short one.
type headerLine struct {
	Form    string `json:"form"`
	Version int    `json:"version"`
	Header  Header `json:"header"`
}

// longStart is how NewJSONWriter begins, by which a header that was cut short is known.
const longStart = `{"form":"` + longForm + `"`

func readJSONLines(t *textInput, o ReadOptions) (Reader, error) {
	lines := newJSONLines(t)
	line, err := lines.next()
	if err != nil {
		return nil, onLine(lines.number, err)
	}
	r, err := lines.parse(line)
	if err != nil && !lines.ended && bytes.HasPrefix(line, []byte(longStart)) {
		return nil, fmt.Errorf("%w inside its header", ErrCut)
	} else if err != nil {
		return nil, onLine(lines.number, err)
	}
	short := &shortHistory{lines: lines, asked: o.Model}
	if r.Peek("header") != nil && r.Peek("op") == nil {
		var h headerLine
		if err := h.decode(line, r); err != nil {
			return nil, onLine(lines.number, err)
		}
		if h.Form == longForm {
			return newRowReader(lines, h.Header)
		}
		short.header, short.cacheStated, line = h.Header, statesCache(r), nil
	}
	if err := t.hold(); err != nil {
		return nil, err
	}
	return short.read(line)
}

func (h *headerLine) decode(line []byte, r *edn.Record) error {
	// The version comes first, since a newer header may have any shape.
	if version := r.Uint("version", Version, 1<<31); version > Version {
		return fmt.Errorf("it has format version %d, and this Stampede reads up to version %d: upgrade it", version, Version)
	}
	if err := json.Unmarshal(line, h); err != nil {
		return fmt.Errorf("the header is malformed: %.200s", err.Error())
	}
	if form := r.Get("form"); form.Given() {
		forms := []string{"short", longForm}
		h.Form = forms[r.Choice("form", form, forms)]
	}
	var header edn.Record
	header.Reset(r.Peek("header"))
	h.Header.Model, h.Header.Contract = Model(header.Get("model").Name()), Contract(header.Get("contract").Name())
	for _, name := range []string{"write_cache", "used"} {
		if header.Peek(name) != nil || r.Peek(name) != nil {
			r.Failf(`%q belongs in the device: {"header":{"device":{%[1]q:true}}}`, name)
		}
	}
	return errors.Join(r.Err(), header.Err())
}

// statesCache tells a header that denies a write cache from one that does not mention it.
func statesCache(line *edn.Record) bool {
	var r edn.Record
	r.Reset(line.Peek("header"))
	r.Reset(r.Peek("device"))
	return r.Peek("write_cache").Given()
}
