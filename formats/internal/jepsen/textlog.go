package jepsen

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

var (
	// logPrefix runs from the start of a line through a log level to the name of the logger.
	logPrefix = regexp.MustCompile(`(?i)^(?:.{0,80}?[^:\w])??(?:trace|debug|info|warn|error|fatal)\s.{0,200}?\b((?:jepsen|knossos)\.[\w.-]*\w)`)
	types     = []string{":invoke", ":ok", ":fail", ":info"}
)

// ReadLines visits each line of a text log: a process, a type, a function and
// a value, perhaps after a logger's prefix and before an error. r begins at start.
func ReadLines(r io.Reader, start Position, visit func(Entry) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxEntryBytes)
	at := Position{Line: start.Line}
	var p lineParser
	for ; lines.Scan(); at.Line++ {
		line := strings.TrimSpace(lines.Text())
		if line == "" {
			continue
		}
		e, err := p.parse(line)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return at.wrap(err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return at.wrap(errTooLong)
	} else if err != nil {
		return at.wrap(err)
	}
	return nil
}

// lineParser has a Parser for each part of a line, since the parts are all in use at once.
type lineParser struct{ process, kind, f, value, failure edn.Parser }

func (p *lineParser) parse(line string) (e Entry, err error) {
	rest, found := operationIn(line)
	if !found {
		return remark(line)
	}
	for _, part := range []struct {
		parser *edn.Parser
		into   *edn.Value
	}{{&p.process, &e.Process}, {&p.kind, &e.Type}, {&p.f, &e.F}, {&p.value, &e.Value}} {
		if rest == "" {
			break
		}
		v, end, err := part.parser.Parse(rest)
		switch {
		case err == nil:
			*part.into, rest = v, rest[end:]
		case e.Type.Name() == "info":
			// The nemesis and timeouts put any text here, and it decides nothing.
			return e, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return e, errors.New("the line ends inside a value")
		default:
			return e, err
		}
	}
	// Only a tab sets off an error: after a space, a success's value could be a string printed bare.
	if rest != "" && rest[0] != '\t' && !strings.HasPrefix(rest, "  ") && (e.Type.Name() == "ok" || e.Type.Name() == "invoke") {
		return e, fmt.Errorf("%.40q follows the value; quote a value that has spaces", strings.TrimSpace(rest))
	}
	e.Error, _, _ = p.failure.Parse(rest)
	return e, nil
}

// operationIn returns line from the word before its first type.
func operationIn(line string) (rest string, found bool) {
	previous, at := -1, 0
	for word := range strings.FieldsSeq(line) {
		at += strings.Index(line[at:], word)
		if strings.HasPrefix(word, "{") && previous < 0 {
			break
		}
		for _, kind := range types {
			// In a printed map, the word before a type is :type.
			if previous >= 0 && strings.EqualFold(word, kind) && !strings.HasPrefix(line[previous:], "{") && !strings.HasPrefix(line[previous:], ":type ") {
				return line[previous:], true
			}
		}
		previous, at = at, at+len(word)
	}
	return "", false
}

// remark accepts a line that is no operation only from a logger that prints none.
func remark(line string) (Entry, error) {
	if m := logPrefix.FindStringSubmatch(line); m != nil {
		if logger := strings.ToLower(m[1]); logger != "jepsen.util" && logger != "jepsen.print" {
			return Entry{Remark: line}, nil
		}
	}
	return Entry{}, fmt.Errorf("%.40q is not part of a Stampede log, JSON Lines or a Jepsen history; a line of a Jepsen text log reads like `3 :invoke :write 1`", line)
}
