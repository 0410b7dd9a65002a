package formats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/stampede/stampede/formats/internal/edn"
)

// endEvent is the "event" of the closing line.
const endEvent = "end"

// rowLine is one Event in the long form, field for field.
type rowLine struct {
	Event    string          `json:"event"`
	ID       *uint64         `json:"id,omitempty"`
	Time     *int64          `json:"time,omitempty"`
	Client   uint32          `json:"client,omitempty"`
	Op       string          `json:"op,omitempty"`
	Path     uint16          `json:"path,omitempty"`
	Snapshot uint16          `json:"snapshot,omitempty"`
	Block    *uint64         `json:"block,omitempty"`
	Count    *uint32         `json:"count,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	// HasValue is given only where the flag is not what hasValueByDefault says.
	HasValue *bool           `json:"has_value,omitempty"`
	Seen     json.RawMessage `json:"seen,omitempty"`
	flagFields
	Key    string  `json:"key,omitempty"`
	Data   string  `json:"data,omitempty"`
	Expect string  `json:"expect,omitempty"`
	Code   string  `json:"code,omitempty"`
	Text   string  `json:"text,omitempty"`
	Rows   *uint64 `json:"rows,omitempty"`
}

func isWriteCall(e *Event) bool { return e.Phase == Call && e.Op == Write }

func hasValueByDefault(e *Event, valueGiven bool) bool { return valueGiven && !isWriteCall(e) }

func encodeRow(e *Event) *rowLine {
	d := textsOf(e)
	row := &rowLine{
		Event: nameOf(phaseNames, e.Phase), Time: &e.TimeNs, Seen: encodeSeen(e.Seen), flagFields: encodeFlags(e.Flags),
		Key: d.Key, Data: d.Data, Expect: d.Expect, Code: d.Code, Text: d.Text,
	}
	if e.Phase != Note {
		row.ID = &e.ID
	}
	if e.Phase == Call || e.Phase == Note {
		row.Client, row.Op = e.Client, nameOf(opNames, e.Op)
		row.Path, row.Snapshot = e.Path, e.Snapshot
		if e.Block != 0 || e.Count != 0 {
			row.Block = &e.Block
		}
		// Only a call that could have a range has a count of 1 by default.
		if mayRange := e.Phase == Call && hasRange(e.Op); row.Block != nil && (mayRange && e.Count != 1 || !mayRange && e.Count != 0) {
			row.Count = &e.Count
		}
	}
	hasValue := e.Flags&HasValue != 0
	if e.Value != 0 || hasValue || isWriteCall(e) && e.Count != 0 {
		row.Value = encodeNumber(e.Value, hasValue)
	}
	if hasValue != hasValueByDefault(e, row.Value != nil) {
		row.HasValue = &hasValue
	}
	return row
}

// decodeRow reads a row. ranged says that its reads, writes, zeroes and discards are of blocks.
func decodeRow(r *edn.Record, ranged bool, version int) (e Event) {
	e.Phase = Phase(r.Choice("event", r.Need("event"), phaseNames))
	e.TimeNs = r.Int("time")
	if e.Phase != Note {
		e.ID = uint64(r.Int("id"))
	}
	if e.Phase == Call || e.Phase == Note {
		e.Client = uint32(r.Uint("client", 0, math.MaxUint32))
		if e.Phase == Call || r.Peek("op") != nil {
			e.Op = Op(r.Choice("op", r.Need("op"), opNames))
		}
		if version > 1 {
			decodeRoute(r, &e)
		}
		if ranged && e.Phase == Call && hasRange(e.Op) {
			decodeRange(r, &e)
		} else {
			e.Block, e.Count = r.Uint("block", 0, math.MaxUint64), uint32(r.Uint("count", 0, math.MaxUint32))
		}
	}
	value := r.Get("value")
	if value.Given() || ranged && isWriteCall(&e) {
		e.Value = r.Bits("value", r.Need("value"))
	}
	e.Flags = decodeFlags(r, ^Flags(0))
	if r.Bool("has_value", hasValueByDefault(&e, value.Given())) {
		e.Flags |= HasValue
	}
	e.Seen = decodeSeen(r, r.Peek("seen"))
	e.Detail = detailOf(Detail{
		Key: r.Get("key").Text(), Data: r.Peek("data").Text(), Expect: r.Get("expect").Text(),
		Code: r.Peek("code").Text(), Text: r.Peek("text").Text(),
	})
	return e
}

type rowWriter struct {
	out     io.Writer
	buffer  bytes.Buffer
	rows    uint64
	version int
	err     error
}

// NewJSONWriter starts a log in the long form of JSON Lines, which holds all
// that a compressed log does, and writes its header at once.
func NewJSONWriter(w io.Writer, h Header) (Writer, error) {
	rw := &rowWriter{out: w, version: h.version()}
	rw.err = encodeLine(&rw.buffer, headerLine{Form: longForm, Version: h.version(), Header: h})
	if rw.flush(); rw.err != nil {
		return nil, rw.err
	}
	return rw, nil
}

func (w *rowWriter) Write(events []Event) error {
	const flushBytes = 256 << 10
	for i := 0; i < len(events) && w.err == nil; i++ {
		start, row := w.buffer.Len(), encodeRow(&events[i])
		// JSON would replace the stray bytes, and so could make two values one.
		if !utf8.ValidString(row.Key) || !utf8.ValidString(row.Data) || !utf8.ValidString(row.Expect) {
			w.err = fmt.Errorf("event %d has a key or value that is not UTF-8, which JSON Lines cannot hold", w.rows)
		} else if w.err = errors.Join(storable(w.version, &events[i]), encodeLine(&w.buffer, row)); w.err == nil {
			w.err = readable(w.buffer.Bytes()[start:])
		}
		if w.rows++; w.buffer.Len() > flushBytes {
			w.flush()
		}
	}
	w.flush()
	return w.err
}

// readable refuses a line that a reader would, so that no conversion loses a log in silence.
func readable(line []byte) (err error) {
	// A value takes two bytes at the least.
	if len(line) >= maxLineBytes {
		err = errLineSize
	} else if len(line) > edn.MaxValues {
		_, err = new(edn.Parser).ParseJSON(line)
	}
	if err != nil {
		return fmt.Errorf("an event is too large for JSON Lines: %w", err)
	}
	return nil
}

func (w *rowWriter) Close() error {
	if w.err == nil {
		w.err = encodeLine(&w.buffer, &rowLine{Event: endEvent, Rows: &w.rows})
	}
	w.flush()
	err := w.err
	w.err = errClosed
	return err
}

func (w *rowWriter) flush() {
	if w.err == nil && w.buffer.Len() > 0 {
		_, w.err = w.buffer.WriteTo(w.out)
	}
}

type rowReader struct {
	lines   *jsonLines
	pairing *pairing
	events  []Event
	end     error
}

func newRowReader(lines *jsonLines, h Header) (Reader, error) {
	p, err := newPairing(h)
	if err != nil {
		return nil, onLine(lines.number, err)
	}
	return &rowReader{lines: lines, pairing: p}, nil
}

func (r *rowReader) Header() Header { return r.pairing.header }

func (r *rowReader) Close() error { return nil }

func (r *rowReader) Next() ([]Event, error) {
	r.events = r.events[:0]
	for readBytes := 0; r.end == nil && readBytes < batchExtraBytes; {
		line, err := r.lines.next()
		if errors.Is(err, io.EOF) {
			err = ErrCut
		} else if err == nil {
			err = r.add(line)
		}
		if r.end = err; err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, ErrCut) {
			r.end = onLine(r.lines.number, err)
		}
		readBytes += len(line)
	}
	if len(r.events) == 0 {
		return nil, r.end
	}
	return r.events, nil
}

func (r *rowReader) add(line []byte) error {
	fields, err := r.lines.parse(line)
	switch {
	case err != nil && !r.lines.ended:
		return ErrCut
	case err != nil:
		return err
	case fields.Peek("event").Name() == endEvent:
		return r.finish(fields)
	}
	e := decodeRow(fields, r.Header().Model == ModelBlock, r.Header().version())
	if fields.Err() != nil {
		return fields.Err()
	}
	if err := r.pairing.add(&e); err != nil {
		return err
	}
	r.events = append(r.events, e)
	return nil
}

// finish returns io.EOF if the closing line is true, and last.
func (r *rowReader) finish(fields *edn.Record) error {
	if rows := fields.Int("rows"); fields.Err() != nil {
		return fields.Err()
	} else if uint64(rows) != r.pairing.rows {
		return fmt.Errorf("the closing line counts %d rows, but %d come before it", rows, r.pairing.rows)
	}
	if _, err := r.lines.next(); err != nil {
		return err
	}
	return errors.New("more follows the closing line")
}
