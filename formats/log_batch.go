package formats

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/stampede/stampede/formats/internal/frame"
	"github.com/stampede/stampede/formats/internal/message"
)

// batchDecoder turns one frame at a time into rows. It knows nothing of the
// frames before, so a row's TimeNs is still its delay and its ID its way back.
type batchDecoder struct {
	stored []byte
	frames frame.Decoder
	feed   feed
	memory arena
	arrow  *ipc.Reader

	rows []Event
	runs []Run
	// last says that the frame ended the Arrow stream.
	last bool
	err  error
	done chan struct{}
}

func newBatchDecoder(schema message.Message) (d *batchDecoder, err error) {
	d = &batchDecoder{feed: feed{next: &schema}, done: make(chan struct{}, 1)}
	if d.arrow, err = ipc.NewReaderFromMessageReader(&d.feed, ipc.WithAllocator(&d.memory)); err != nil {
		return nil, errors.New("its Arrow schema is malformed")
	}
	return d, nil
}

func (d *batchDecoder) decodeFrame() error {
	content, err := d.frames.Decode(d.stored)
	if err != nil {
		return err
	}
	return d.decodeContent(content)
}

// decodeContent takes at most one batch, then at most one end-of-stream mark.
func (d *batchDecoder) decodeContent(content []byte) error {
	d.rows, d.last = d.rows[:0], false
	for first := true; len(content) > 0; first = false {
		m, rest, err := message.Next(content)
		switch {
		case err != nil:
			return err
		case m.Kind == message.End && len(rest) == 0:
			d.last = true
		case m.Kind == message.Batch && first:
			if err := d.decodeBatch(m); err != nil {
				return err
			}
		default:
			return errors.New("it holds more than one Arrow batch")
		}
		content = rest
	}
	return nil
}

var errBadBatch = errors.New("its Arrow batch is malformed")

func (d *batchDecoder) decodeBatch(m message.Message) (err error) {
	// Arrow trusts a column's length and offsets, and panics where they lie.
	defer func() {
		if recover() != nil {
			err = errBadBatch
		}
	}()
	d.feed.next = &m
	d.memory.reset(len(m.Body))
	if !d.arrow.Next() {
		return errBadBatch
	}
	record := d.arrow.Record()
	if record.NumRows() > maxBatchRows {
		return fmt.Errorf("it is over the limit of %d rows", maxBatchRows)
	}
	for _, column := range record.Columns() {
		if hasNulls(column.Data()) {
			return errors.New("it holds a null, which logs do not")
		}
	}
	n := int(record.NumRows())
	if n == 0 {
		return nil
	}
	d.readFixed(record, n)
	if err := d.readSeen(record.Column(columnSeen).Data(), n); err != nil {
		return err
	}
	return d.readTexts(record, n)
}

func hasNulls(data arrow.ArrayData) bool {
	return data.NullN() != 0 || slices.ContainsFunc(data.Children(), hasNulls)
}

// values panics, like Arrow itself, if the buffer holds fewer than n.
func values[T integer](data arrow.ArrayData, n int) []T {
	if n == 0 {
		return nil
	}
	return slices.Clip(arrow.GetData[T](slices.Clip(data.Buffers()[1].Bytes())))[:n]
}

func (d *batchDecoder) readFixed(record arrow.Record, n int) {
	column := func(i int) arrow.ArrayData { return record.Column(i).Data() }
	phase, op, flags := values[uint8](column(columnPhase), n), values[uint8](column(columnOp), n), values[uint8](column(columnFlags), n)
	client, count := values[uint32](column(columnClient), n), values[uint32](column(columnCount), n)
	delay, back := values[int64](column(columnDelay), n), values[uint64](column(columnBack), n)
	block, value := values[uint64](column(columnBlock), n), values[uint64](column(columnValue), n)
	d.rows = slices.Grow(d.rows, n)[:n]
	for i := range d.rows {
		e := &d.rows[i]
		e.Phase, e.Op, e.Flags, e.TimeNs, e.ID = Phase(phase[i]), Op(op[i]), Flags(flags[i]), delay[i], back[i]
		e.Client, e.Block, e.Count, e.Value = client[i], block[i], count[i], value[i]
		e.Seen, e.Detail, e.Path, e.Snapshot = nil, nil, 0, 0
	}
	if record.NumCols() > columnSnapshot {
		path, snapshot := values[uint16](column(columnPath), n), values[uint16](column(columnSnapshot), n)
		for i := range d.rows {
			d.rows[i].Path, d.rows[i].Snapshot = path[i], snapshot[i]
		}
	}
}

func (d *batchDecoder) readSeen(list arrow.ArrayData, n int) error {
	ends := values[int32](list, n+1)
	total := int(ends[n])
	if total > maxRuns {
		return fmt.Errorf("it is over the limit of %d runs seen", maxRuns)
	}
	fields := list.Children()[0].Children()
	content, count := values[uint8](fields[0], total), values[uint32](fields[1], total)
	value, other := values[uint64](fields[2], total), values[uint64](fields[3], total)
	d.runs = slices.Grow(d.runs[:0], total)[:total]
	for i := range d.runs {
		d.runs[i] = Run{Content: Content(content[i]), Count: count[i], Value: value[i], Other: other[i]}
	}
	runs := slices.Clip(d.runs)
	for i := range d.rows {
		if from, to := ends[i], ends[i+1]; from != to {
			d.rows[i].Seen = runs[from:to:to]
		}
	}
	return nil
}

func (d *batchDecoder) readTexts(record arrow.Record, n int) error {
	for field := range textColumns {
		column, ok := record.Column(columnFirstText + field).(*array.String)
		if !ok {
			return errBadBatch
		}
		if ends := values[int32](column.Data(), n+1); ends[0] == ends[n] {
			continue
		}
		for i := range d.rows {
			if text := column.Value(i); text != "" {
				if d.rows[i].Detail == nil {
					d.rows[i].Detail = new(Detail)
				}
				*d.rows[i].Detail.texts()[field] = strings.Clone(text)
			}
		}
	}
	return nil
}

// feed hands Arrow one message at a time, each already bounded.
type feed struct{ next *message.Message }

func (f *feed) Retain()  {}
func (f *feed) Release() {}

func (f *feed) Message() (*ipc.Message, error) {
	m := f.next
	if f.next = nil; m == nil {
		return nil, io.EOF
	}
	return ipc.NewMessage(memory.NewBufferBytes(m.Metadata), memory.NewBufferBytes(m.Body)), nil
}

// arena serves the buffers that Arrow copies out of one batch from memory that the next batch uses again.
type arena struct{ free, all []byte }

func (a *arena) reset(bodyBytes int) {
	const paddingBytes = 64 * message.MaxFields
	a.all = slices.Grow(a.all[:0], bodyBytes+paddingBytes)
	a.free = a.all[:cap(a.all)]
}

func (a *arena) Allocate(size int) []byte {
	b := a.free[:size:size]
	a.free = a.free[size:]
	return b
}

func (a *arena) Reallocate(size int, old []byte) []byte {
	b := a.Allocate(size)
	copy(b, old)
	return b
}

func (a *arena) Free([]byte) {}
