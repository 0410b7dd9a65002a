package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
	"github.com/stampede/stampede/formats/internal/jsonl"
)

// endEvent is the "event" of the closing line.
const endEvent = "end"

func isWriteCall(e *Event) bool { return e.Phase == Call && e.Op == Write }

func hasValueByDefault(e *Event, valueGiven bool) bool { return valueGiven && !isWriteCall(e) }

func encodeRow(e *Event) *jsonl.Row {
	d := textsOf(e)
	row := &jsonl.Row{
		Event: nameOf(phaseNames, e.Phase), Time: &e.TimeNs, Seen: encodeSeen(e.Seen), Flags: encodeFlags(e.Flags),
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

// row reads a line of the long form.
func (d decoder) row(r *edn.Record) (e Event) {
	ranged := d.model == ModelBlock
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
		d.route(r, &e)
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
	e.Seen = decodeSeen(r, r.Peek("seen"), d.ignored)
	e.Detail = detailOf(Detail{
		Key: r.Get("key").Text(), Data: r.Peek("data").Text(), Expect: r.Get("expect").Text(),
		Code: r.Peek("code").Message(), Text: r.Peek("text").Message(),
	})
	if e.Phase == Call {
		d.checkRest(r, e.Op)
	} else {
		// An outcome may repeat its call.
		r.Skip("op", "client", "block", "count", "path", "snapshot")
		d.ignored.Check(r)
	}
	return e
}

type rowWriter struct {
	out    io.Writer
	buffer bytes.Buffer
	rows   uint64
	err    error
}

// NewJSONWriter starts a log in the long form of JSON Lines, which holds all
// that a compressed log does, and writes its header at once.
func NewJSONWriter(w io.Writer, h Header) (Writer, error) {
	rw := &rowWriter{out: w}
	rw.err = jsonl.NewEncoder(&rw.buffer).Encode(headerLine{Form: longForm, Version: Version, Header: h})
	if rw.flush(); rw.err != nil {
		return nil, rw.err
	}
	return rw, nil
}

func (w *rowWriter) Write(events []Event) error {
	const flushBytes = 256 << 10
	for i := 0; i < len(events) && w.err == nil; i++ {
		if err := encodeRow(&events[i]).Append(&w.buffer); err != nil {
			w.err = fmt.Errorf("event %d: %w", w.rows, err)
		}
		if w.rows++; w.buffer.Len() > flushBytes {
			w.flush()
		}
	}
	w.flush()
	return w.err
}

func (w *rowWriter) Close() error {
	if w.err == nil {
		w.err = (&jsonl.Row{Event: endEvent, Rows: &w.rows}).Append(&w.buffer)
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
	lines   *jsonl.Lines
	decoder decoder
	pairing *pairing
	events  []Event
	end     error
}

func newRowReader(lines *jsonl.Lines, h Header, keys *ignored.Keys) (Reader, error) {
	p, err := newPairing(h)
	if err != nil {
		return nil, jsonl.OnLine(lines.Number, err)
	}
	return &rowReader{lines: lines, decoder: decoder{h.Model, h.version(), keys}, pairing: p}, nil
}

func (r *rowReader) Header() Header { return r.pairing.header }

func (r *rowReader) Close() error { return nil }

func (r *rowReader) Next() ([]Event, error) {
	r.events = r.events[:0]
	for readBytes := 0; r.end == nil && readBytes < batchExtraBytes; {
		line, err := r.lines.Next()
		if errors.Is(err, io.EOF) {
			err = ErrCut
		} else if err == nil {
			err = r.add(line)
		}
		if r.end = err; err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, ErrCut) {
			r.end = jsonl.OnLine(r.lines.Number, err)
		}
		readBytes += len(line)
	}
	if len(r.events) == 0 {
		return nil, r.end
	}
	return r.events, nil
}

func (r *rowReader) add(line []byte) error {
	fields, err := r.lines.Parse(line)
	switch {
	case err != nil && !r.lines.Ended:
		return ErrCut
	case err != nil:
		return err
	case fields.Peek("event").Name() == endEvent:
		return r.finish(fields)
	}
	e := r.decoder.row(fields)
	if isWriteCall(&e) && r.decoder.model != ModelBlock && fields.Peek("value") != nil && fields.Peek("data") == nil {
		fields.Failf(`the long form has a register's value in "data", as EDN text, and not in "value"`)
	}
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
	if _, err := r.lines.Next(); err != nil {
		return err
	}
	return errors.New("more follows the closing line")
}
