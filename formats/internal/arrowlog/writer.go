package arrowlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/stampede/stampede/formats/internal/arrowlog/frame"
	"github.com/stampede/stampede/formats/internal/arrowlog/message"
)

// Writer stores a log a frame at a time.
type Writer struct {
	// Batch is for the caller to add rows to. Its buffers are used again, which those of Arrow's builders would not be.
	Batch Batch

	out     io.Writer
	schema  *arrow.Schema
	stream  *ipc.Writer
	content bytes.Buffer
	frames  frame.Encoder
	events  uint64
}

// NewWriter writes the first frame, with the header, at once.
func NewWriter(out io.Writer, header []byte) (*Writer, error) {
	w := &Writer{out: out, schema: newSchema(header)}
	w.stream = ipc.NewWriter(&w.content, ipc.WithSchema(w.schema))
	// Arrow writes the schema only together with a batch, so the first one is empty.
	w.Batch.reset()
	if err := w.encode(); err != nil {
		return nil, err
	}
	if _, _, err := message.Next(w.content.Bytes()); err != nil {
		return nil, fmt.Errorf("the header cannot be stored: %w", err)
	}
	return w, w.send()
}

// Flush writes the Batch as one frame, and begins the next.
func (w *Writer) Flush() error {
	w.events += uint64(len(w.Batch.Phase) - 1)
	if err := w.encode(); err != nil {
		return err
	}
	return w.send()
}

// Close writes the closing row. It follows a Flush.
func (w *Writer) Close() error {
	w.Batch.Add(&Row{Phase: phaseEnd, Value: w.events})
	if err := errors.Join(w.encode(), w.stream.Close()); err != nil {
		return err
	}
	return w.send()
}

func (w *Writer) encode() error {
	record := array.NewRecord(w.schema, w.Batch.arrays(), int64(len(w.Batch.Phase)))
	defer record.Release()
	return w.stream.Write(record)
}

func (w *Writer) send() error {
	defer w.content.Reset()
	w.Batch.reset()
	w.Batch.Add(&Row{Phase: phaseBatch, Value: w.events})
	stored, err := w.frames.Encode(w.content.Bytes())
	if err != nil {
		return fmt.Errorf("the frame that ends with event %d: %w", w.events, err)
	}
	_, err = w.out.Write(stored)
	return err
}

func (b *Batch) arrays() []arrow.Array {
	runs := array.NewData(runType, len(b.RunCount), []*memory.Buffer{nil},
		[]arrow.ArrayData{plain(b.RunContent), plain(b.RunCount), plain(b.RunValue), plain(b.RunOther)}, 0, 0)
	data := []arrow.ArrayData{
		plain(b.Phase), plain(b.Op), plain(b.Flags), plain(b.DelayNs), plain(b.Client),
		plain(b.Back), plain(b.Block), plain(b.Count), plain(b.Value),
		array.NewData(arrow.ListOf(runType), len(b.Phase), []*memory.Buffer{nil, buffer(b.SeenEnds)}, []arrow.ArrayData{runs}, 0, 0),
	}
	for i := range b.Text {
		buffers := []*memory.Buffer{nil, buffer(b.TextEnds[i]), buffer(b.Text[i])}
		data = append(data, array.NewData(arrow.BinaryTypes.String, len(b.Phase), buffers, nil, 0, 0))
	}
	data = append(data, plain(b.Path), plain(b.Snapshot))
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
