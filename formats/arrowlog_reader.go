package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stampede/stampede/formats/internal/arrowlog"
	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
)

type logReader struct {
	in      *arrowlog.Reader
	pairing *pairing
	ignored ignored.Keys
	// The rows of batch from one index up to another are still to come.
	batch    *arrowlog.Batch
	from, to int
	events   []Event
	runs     []Run
	timeNs   int64
	err      error
}

// NewLogReader reads a compressed Arrow log. It returns ErrCut if the log ends inside its header.
func NewLogReader(r io.Reader) (Reader, error) {
	in, err := arrowlog.NewReader(r)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w inside its header", ErrCut)
	} else if err != nil {
		return nil, fmt.Errorf("the log's first frame: %w", err)
	}
	lr := &logReader{in: in, ignored: ignored.Keys{Lenient: true}}
	if err := lr.readHeader(); err != nil {
		in.Close()
		return nil, fmt.Errorf("the log's first frame: %w", err)
	}
	return lr, nil
}

func (r *logReader) readHeader() (err error) {
	var h Header
	if err := json.Unmarshal(r.in.Header, &h); err != nil {
		return fmt.Errorf("its header is malformed: %.200s", err.Error())
	}
	if header, tooDeep := new(edn.Parser).ParseJSON(r.in.Header); tooDeep == nil {
		if err := checkHeaderKeys(&h, header, &r.ignored, true); err != nil {
			return err
		}
	}
	r.pairing, err = newPairing(h)
	return err
}

func (r *logReader) Header() Header { return r.pairing.header }

func (r *logReader) Close() error {
	r.in.Close()
	r.err = errClosed
	return nil
}

func (r *logReader) Next() (events []Event, err error) {
	for r.err == nil && len(events) == 0 {
		if r.from == r.to {
			r.batch, r.from, r.to, err = r.in.Next()
		} else {
			events, err = r.pairing.addAll(r.take(min(r.to-r.from, takeRows)))
		}
		switch {
		case errors.Is(err, io.EOF):
			r.err = io.EOF
		case errors.Is(err, io.ErrUnexpectedEOF):
			r.err = ErrCut
		case err != nil:
			r.err = fmt.Errorf("frame %d: %w", r.in.Frames, err)
		}
	}
	if len(events) == 0 {
		return nil, r.err
	}
	return events, nil
}

// takeRows is few enough for the events to be still in the core's cache when the caller comes to them.
const takeRows = 1024

// take turns the next n rows into events.
func (r *logReader) take(n int) []Event {
	b, from := r.batch, r.from
	r.from += n
	ends := b.SeenEnds[from:][:n+1]
	runs := r.takeRuns(int(ends[0]), int(ends[n]-ends[0]))
	r.events = slices.Grow(r.events[:0], n)[:n]
	events, calls, timeNs := r.events, r.pairing.calls, r.timeNs
	phase, op, flags, delayNs := b.Phase[from:][:n], b.Op[from:][:n], b.Flags[from:][:n], b.DelayNs[from:][:n]
	client, back, block, count, value := b.Client[from:][:n], b.Back[from:][:n], b.Block[from:][:n], b.Count[from:][:n], b.Value[from:][:n]
	for i := range events {
		e := &events[i]
		if Phase(phase[i]) == Call {
			calls++
		}
		timeNs += delayNs[i]
		e.Phase, e.Op, e.Flags, e.TimeNs, e.ID = Phase(phase[i]), Op(op[i]), Flags(flags[i]), timeNs, calls-1-back[i]
		e.Client, e.Block, e.Count, e.Value = client[i], block[i], count[i], value[i]
		e.Seen, e.Detail, e.Path, e.Snapshot = nil, nil, 0, 0
		if seen := ends[i+1] - ends[i]; seen > 0 {
			e.Seen, runs = runs[:seen:seen], runs[seen:]
		}
	}
	r.timeNs = timeNs
	if b.Path != nil {
		for i := range events {
			events[i].Path, events[i].Snapshot = b.Path[from+i], b.Snapshot[from+i]
		}
	}
	for field, ends := range b.TextEnds {
		if ends != nil {
			takeTexts(events, field, ends[from:], b.Text[field])
		}
	}
	return events
}

func (r *logReader) takeRuns(from, n int) []Run {
	b := r.batch
	r.runs = slices.Grow(r.runs[:0], n)[:n]
	content, count, value, other := b.RunContent[from:][:n], b.RunCount[from:][:n], b.RunValue[from:][:n], b.RunOther[from:][:n]
	for i := range r.runs {
		run := &r.runs[i]
		run.Content, run.Count, run.Value, run.Other = Content(content[i]), count[i], value[i], other[i]
	}
	return r.runs
}

func takeTexts(events []Event, field int, ends []int32, texts []byte) {
	for i := range events {
		if text := texts[ends[i]:ends[i+1]]; len(text) > 0 {
			if events[i].Detail == nil {
				events[i].Detail = new(Detail)
			}
			*events[i].Detail.texts()[field] = string(text)
		}
	}
}
