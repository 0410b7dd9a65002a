package checker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/stampede/stampede/checker/internal/deaths"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
)

// input is the bytes of a log, read once as they come and again from the start.
type input struct {
	stream  io.Reader
	stored  io.ReaderAt
	spool   *os.File
	options formats.ReadOptions
	first   formats.Reader
}

func newInput(r io.Reader, options formats.ReadOptions) (*input, error) {
	stored, ok := r.(io.ReaderAt)
	if f, isFile := r.(*os.File); isFile {
		// A pipe has ReadAt too, and a redirected file may not be at its start.
		position, err := f.Seek(0, io.SeekCurrent)
		ok = err == nil && position == 0
	}
	if ok {
		return &input{stream: r, stored: stored, options: options}, nil
	}
	spool, err := os.CreateTemp("", "stampede-log-")
	if err != nil {
		return nil, fmt.Errorf("keeping a copy of the stream: %w", err)
	}
	return &input{stream: io.TeeReader(r, spool), stored: spool, spool: spool, options: options}, nil
}

func (in *input) Close() error {
	if in.spool == nil {
		return nil
	}
	return errors.Join(in.spool.Close(), os.Remove(in.spool.Name()))
}

func (in *input) open() (*tracked, error) {
	r, err := formats.NewReader(in.stream, in.options)
	if err != nil {
		return nil, err
	}
	in.first = r
	return &tracked{Reader: r}, nil
}

// reopen stops after the events of the first reading, since the log may have grown.
func (in *input) reopen(events uint64) (formats.Reader, error) {
	if r := formats.Again(in.first); r != nil {
		return &prefix{Reader: r, left: events}, nil
	}
	r, err := formats.NewReader(io.NewSectionReader(in.stored, 0, math.MaxInt64), in.options)
	if err != nil {
		return nil, err
	}
	return &prefix{Reader: r, left: events}, nil
}

// tracked shows a decider the good events of a log as if they were all of it, and remembers how it really ended.
type tracked struct {
	formats.Reader
	events, calls uint64
	aborts, notes []string
	end           error
	// abortTitle is that of the first abort, and stopped says that it was only a request to stop.
	abortTitle  string
	stopped     bool
	deaths      deaths.Notes
	onViolation func()
}

func (t *tracked) Next() ([]formats.Event, error) {
	events, err := t.Reader.Next()
	if err != nil {
		t.end = err
		return nil, io.EOF
	}
	firstRow := t.events
	t.events += uint64(len(events))
	for i := range events {
		e := &events[i]
		switch e.Phase {
		case formats.Call:
			t.calls++
		case formats.Note:
			t.note(e)
			if t.deaths.Add(e, firstRow+uint64(i)) {
				t.onViolation()
			}
		default:
		}
	}
	return events, nil
}

func (t *tracked) note(e *formats.Event) {
	const maxKept = 4
	var text string
	if e.Detail != nil {
		text = e.Detail.Text
	}
	switch aborted := e.Flags&formats.Aborted != 0; {
	case aborted && len(t.aborts) < maxKept:
		if len(t.aborts) == 0 && e.Detail != nil {
			t.abortTitle, t.stopped = cmp.Or(e.Detail.Data, title.OfReason(text)), e.Detail.Code == formats.RunStopped
		}
		t.aborts = append(t.aborts, strings.TrimSuffix("the run ended early: "+text, ": "))
	case !aborted && text != "" && e.Detail.Key == "" && t.Header().RunID != "":
		// The last ones say how the run ended. An imported history's are its nemesis's, and many.
		t.notes = append(t.notes[max(len(t.notes)+1-maxKept, 0):], text)
	}
}

// ignoredKeys is the note on keys that took no part in the verdict, if there were any.
func (t *tracked) ignoredKeys() []string {
	keys := formats.IgnoredKeys(t.Reader)
	if len(keys) == 0 {
		return nil
	}
	for i := range keys {
		keys[i] = strconv.Quote(keys[i])
	}
	return []string{"these keys were ignored: " + strings.Join(keys, ", ")}
}

// prefix is the first events of a log.
type prefix struct {
	formats.Reader
	left uint64
}

func (p *prefix) Next() ([]formats.Event, error) {
	if p.left == 0 {
		return nil, io.EOF
	}
	events, err := p.Reader.Next()
	if err != nil {
		return nil, reread.ErrChanged
	}
	events = events[:min(uint64(len(events)), p.left)]
	p.left -= uint64(len(events))
	return events, nil
}
