package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/stampede/stampede/formats/internal/frame"
	"github.com/stampede/stampede/formats/internal/message"
)

const (
	// batchRows is small enough for a batch to be decoded within a core's cache.
	batchRows = 8192
	// batchExtraBytes ends a batch early when its runs and texts are large.
	batchExtraBytes = 1 << 20
	runBytes        = 21
)

var errClosed = errors.New("the log is closed")

type logWriter struct {
	out     io.Writer
	schema  *arrow.Schema
	version int
	stream  *ipc.Writer
	content bytes.Buffer
	frames  frame.Encoder
	columns columns

	events, calls uint64
	timeNs        int64
	err           error
}

// NewLogWriter starts a compressed Arrow log, and writes its header at once.
func NewLogWriter(w io.Writer, h Header) (Writer, error) {
	schema, err := logSchema(h)
	if err != nil {
		return nil, err
	}
	lw := &logWriter{out: w, schema: schema, version: h.version()}
	lw.stream = ipc.NewWriter(&lw.content, ipc.WithSchema(schema))
	lw.columns.reset()
	// Arrow writes the schema only together with a batch, so the first one is empty.
	if err := lw.encode(); err != nil {
		return nil, err
	}
	if _, _, err := message.Next(lw.content.Bytes()); err != nil {
		return nil, fmt.Errorf("the header cannot be stored: %w", err)
	}
	if err := lw.send(); err != nil {
		return nil, err
	}
	return lw, nil
}

func (w *logWriter) Write(events []Event) error {
	for len(events) > 0 && w.err == nil {
		w.beginBatch()
		n := batchLength(events)
		for i := range events[:n] {
			if w.err = storable(w.version, &events[i]); w.err != nil {
				return w.err
			}
			w.add(&events[i])
		}
		events = events[n:]
		if w.err = w.encode(); w.err == nil {
			w.err = w.send()
		}
	}
	return w.err
}

func (w *logWriter) Close() error {
	if w.err != nil {
		return w.err
	}
	w.err = errClosed
	w.beginBatch()
	w.columns.add(&Event{Phase: phaseEnd, Value: w.events}, 0, 0)
	if err := errors.Join(w.encode(), w.stream.Close()); err != nil {
		return err
	}
	return w.send()
}

func batchLength(events []Event) int {
	events = events[:min(len(events), batchRows)]
	extraBytes := 0
	for i := range events {
		extraBytes += len(events[i].Seen) * runBytes
		if d := events[i].Detail; d != nil {
			for _, text := range d.texts() {
				extraBytes += len(*text)
			}
		}
		if extraBytes > batchExtraBytes {
			return max(i, 1)
		}
	}
	return len(events)
}

func (w *logWriter) beginBatch() {
	w.columns.reset()
	w.columns.add(&Event{Phase: phaseBatch, Value: w.events}, 0, 0)
}

func (w *logWriter) add(e *Event) {
	var back uint64
	switch e.Phase {
	case Call:
		w.calls++
	case OK, Fail, Unknown:
		back = w.calls - 1 - e.ID
		e = &Event{Phase: e.Phase, Flags: e.Flags, TimeNs: e.TimeNs, Value: e.Value, Seen: e.Seen, Detail: e.Detail}
	default:
	}
	w.columns.add(e, e.TimeNs-w.timeNs, back)
	w.timeNs = e.TimeNs
	w.events++
}

func (w *logWriter) encode() error {
	record := array.NewRecord(w.schema, w.columns.arrays()[:w.schema.NumFields()], int64(len(w.columns.phase)))
	defer record.Release()
	return w.stream.Write(record)
}

func (w *logWriter) send() error {
	defer w.content.Reset()
	stored, err := w.frames.Encode(w.content.Bytes())
	if err != nil {
		return fmt.Errorf("the frame that ends with event %d: %w", w.events, err)
	}
	_, err = w.out.Write(stored)
	return err
}

// columns holds one batch in buffers that are used again, which Arrow's builders would not be.
type columns struct {
	phase, op, flags, runContent           []uint8
	path, snapshot                         []uint16
	client, count, runCount                []uint32
	back, block, value, runValue, runOther []uint64
	delay                                  []int64
	seenEnds                               []int32
	textEnds                               [textColumns][]int32
	text                                   [textColumns][]byte
}

func (c *columns) reset() {
	c.phase, c.op, c.flags, c.runContent = c.phase[:0], c.op[:0], c.flags[:0], c.runContent[:0]
	c.client, c.count, c.runCount, c.delay = c.client[:0], c.count[:0], c.runCount[:0], c.delay[:0]
	c.back, c.block, c.value, c.runValue, c.runOther = c.back[:0], c.block[:0], c.value[:0], c.runValue[:0], c.runOther[:0]
	c.path, c.snapshot = c.path[:0], c.snapshot[:0]
	c.seenEnds = append(c.seenEnds[:0], 0)
	for i := range c.text {
		c.textEnds[i], c.text[i] = append(c.textEnds[i][:0], 0), c.text[i][:0]
	}
}

func (c *columns) add(e *Event, delayNs int64, back uint64) {
	c.phase, c.op, c.flags = append(c.phase, uint8(e.Phase)), append(c.op, uint8(e.Op)), append(c.flags, uint8(e.Flags))
	c.delay, c.client, c.back = append(c.delay, delayNs), append(c.client, e.Client), append(c.back, back)
	c.block, c.count, c.value = append(c.block, e.Block), append(c.count, e.Count), append(c.value, e.Value)
	c.path, c.snapshot = append(c.path, e.Path), append(c.snapshot, e.Snapshot)
	for _, run := range e.Seen {
		c.runContent, c.runCount = append(c.runContent, uint8(run.Content)), append(c.runCount, run.Count)
		c.runValue, c.runOther = append(c.runValue, run.Value), append(c.runOther, run.Other)
	}
	c.seenEnds = append(c.seenEnds, int32(len(c.runCount)))
	if e.Detail != nil {
		for i, text := range e.Detail.texts() {
			c.text[i] = append(c.text[i], *text...)
		}
	}
	for i := range c.text {
		c.textEnds[i] = append(c.textEnds[i], int32(len(c.text[i])))
	}
}

func (c *columns) arrays() []arrow.Array {
	runs := array.NewData(runType, len(c.runCount), []*memory.Buffer{nil},
		[]arrow.ArrayData{plain(c.runContent), plain(c.runCount), plain(c.runValue), plain(c.runOther)}, 0, 0)
	data := []arrow.ArrayData{
		plain(c.phase), plain(c.op), plain(c.flags), plain(c.delay), plain(c.client),
		plain(c.back), plain(c.block), plain(c.count), plain(c.value),
		array.NewData(logFields[columnSeen].Type, len(c.phase), []*memory.Buffer{nil, buffer(c.seenEnds)}, []arrow.ArrayData{runs}, 0, 0),
	}
	for i := range c.text {
		buffers := []*memory.Buffer{nil, buffer(c.textEnds[i]), buffer(c.text[i])}
		data = append(data, array.NewData(arrow.BinaryTypes.String, len(c.phase), buffers, nil, 0, 0))
	}
	data = append(data, plain(c.path), plain(c.snapshot))
	arrays := make([]arrow.Array, len(data))
	for i, d := range data {
		arrays[i] = array.MakeFromData(d)
	}
	return arrays
}

type integer interface {
	uint8 | uint16 | int32 | uint32 | int64 | uint64
}

func buffer[T integer](values []T) *memory.Buffer {
	return memory.NewBufferBytes(arrow.GetBytes(values))
}

func plain[T integer](values []T) arrow.ArrayData {
	return array.NewData(arrow.GetDataType[T](), len(values), []*memory.Buffer{nil, buffer(values)}, nil, 0, 0)
}
