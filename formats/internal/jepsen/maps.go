package jepsen

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

// ReadMaps visits each map of an EDN or JSON history: a vector, a list, or bare
// maps one after another. r begins at start. Errors, visit's too, get a position.
func ReadMaps(r io.Reader, start Position, isJSON bool, visit func(Entry) error) error {
	s := &mapScanner{in: r, at: start, parser: edn.Parser{JSON: isJSON}}
	var closing byte
	for first := true; ; first = false {
		if err := s.skip(); err != nil {
			return s.at.wrap(err)
		}
		switch {
		case s.window == "" && closing != 0:
			return ErrUnclosed
		case s.window == "":
			return nil
		case first && s.window[0] == '[':
			closing = ']'
		case first && s.window[0] == '(':
			closing = ')'
		case closing != 0 && s.window[0] == closing:
			return s.finish()
		default:
			if err := s.entry(visit); err != nil {
				return s.at.wrap(err)
			}
			continue
		}
		s.advance(1)
	}
}

// mapScanner holds a window on the file that is longer than any entry, or reaches the end.
type mapScanner struct {
	in     io.Reader
	window string
	ended  bool
	at     Position
	parser edn.Parser
	record edn.Record
	// index is the last :index that was given.
	index uint64
}

func (s *mapScanner) fill() error {
	if s.ended || len(s.window) > MaxEntryBytes {
		return nil
	}
	var text strings.Builder
	text.WriteString(s.window)
	_, err := io.CopyN(&text, s.in, 2*MaxEntryBytes)
	s.window = text.String()
	if errors.Is(err, io.EOF) {
		s.ended = true
		return nil
	}
	return err
}

func (s *mapScanner) advance(n int) {
	passed := s.window[:n]
	if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
		s.at = Position{s.at.Line + strings.Count(passed, "\n"), n - last}
	} else {
		s.at.Column += n
	}
	s.window = s.window[n:]
}

// skip passes space, comments and discarded values, and leaves the window full.
func (s *mapScanner) skip() error {
	for {
		if err := s.fill(); err != nil {
			return err
		}
		n := s.parser.Skip(s.window)
		switch {
		case n == len(s.window) && !s.ended:
			// The window may end inside a comment, so only whole lines go.
			if n = strings.LastIndexByte(s.window, '\n') + 1; n == 0 {
				return errTooLong
			}
		case n == 0 && strings.HasPrefix(s.window, "#_"):
			s.advance(len("#_"))
			var err error
			if _, n, err = s.parse(); err != nil {
				return err
			}
		case n == 0:
			return nil
		}
		s.advance(n)
	}
}

func (s *mapScanner) parse() (edn.Value, int, error) {
	v, end, err := s.parser.Parse(s.window[:min(len(s.window), MaxEntryBytes)])
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) && len(s.window) > MaxEntryBytes:
		err = errTooLong
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the file ends inside this entry")
	case err != nil:
		s.advance(end)
	}
	return v, end, err
}

func (s *mapScanner) entry(visit func(Entry) error) error {
	v, end, err := s.parse()
	if err != nil {
		return err
	}
	r := &s.record
	r.Reset(v)
	e := Entry{
		Type: r.Need("type"), Process: r.Need("process"), F: r.Get("f"),
		Key: r.Peek("key"), Value: r.Get("value"), Error: r.Peek("error"), Fields: r,
	}
	if r.Err() != nil && (r.Peek("op") != nil && r.Peek("call") != nil || r.Peek("header") != nil) {
		return errors.New("this is an operation of Stampede's JSON Lines, which takes one a line and no array: convert it with jq -c '.[]'")
	} else if r.Err() != nil {
		return fmt.Errorf("not an entry of a Jepsen history: %w", r.Err())
	}
	if index, given := r.Peek("index").Uint(); given && index < s.index {
		return fmt.Errorf(":index runs backwards, from %d to %d, but the order of the entries is taken for the order of events: sort them by :index", s.index, index)
	} else if given {
		s.index = index
	}
	if err := visit(e); err != nil {
		return err
	}
	s.advance(end)
	return nil
}

func (s *mapScanner) finish() error {
	s.advance(1)
	err := s.skip()
	if err == nil && s.window != "" {
		err = errors.New("more follows the history's closing bracket")
	}
	if err != nil {
		return s.at.wrap(err)
	}
	return nil
}
