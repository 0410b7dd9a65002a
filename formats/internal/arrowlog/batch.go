package arrowlog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"github.com/stampede/stampede/formats/internal/arrowlog/message"
)

// Limits on one batch.
const (
	MaxRows = 1 << 16
	MaxRuns = 1 << 20
)

// Batch is some rows, by column.
type Batch struct {
	Phase, Op, Flags   []uint8
	DelayNs            []int64
	Client, Count      []uint32
	Back, Block, Value []uint64
	// Path and Snapshot are nil in what is read of version 1.
	Path, Snapshot []uint16
	// Row i has the runs from SeenEnds[i] up to SeenEnds[i+1].
	SeenEnds           []int32
	RunContent         []uint8
	RunCount           []uint32
	RunValue, RunOther []uint64
	// TextEnds does the same for each Text. It is nil in what is read of a column with no text.
	TextEnds [Texts][]int32
	Text     [Texts][]byte
}

// Row is one row without its runs.
type Row struct {
	DelayNs            int64
	Back, Block, Value uint64
	Texts              *[Texts]string
	Client, Count      uint32
	Path, Snapshot     uint16
	Phase, Op, Flags   uint8
}

func (b *Batch) reset() {
	b.Phase, b.Op, b.Flags, b.RunContent = b.Phase[:0], b.Op[:0], b.Flags[:0], b.RunContent[:0]
	b.Client, b.Count, b.RunCount, b.DelayNs = b.Client[:0], b.Count[:0], b.RunCount[:0], b.DelayNs[:0]
	b.Back, b.Block, b.Value, b.RunValue, b.RunOther = b.Back[:0], b.Block[:0], b.Value[:0], b.RunValue[:0], b.RunOther[:0]
	b.Path, b.Snapshot = b.Path[:0], b.Snapshot[:0]
	b.SeenEnds = append(b.SeenEnds[:0], 0)
	for i := range b.Text {
		b.TextEnds[i], b.Text[i] = append(b.TextEnds[i][:0], 0), b.Text[i][:0]
	}
}

// AddRun adds to what the next row saw.
func (b *Batch) AddRun(content uint8, count uint32, value, other uint64) {
	b.RunContent, b.RunCount = append(b.RunContent, content), append(b.RunCount, count)
	b.RunValue, b.RunOther = append(b.RunValue, value), append(b.RunOther, other)
}

// Add appends a row.
func (b *Batch) Add(r *Row) {
	b.Phase, b.Op, b.Flags = append(b.Phase, r.Phase), append(b.Op, r.Op), append(b.Flags, r.Flags)
	b.DelayNs, b.Client, b.Back = append(b.DelayNs, r.DelayNs), append(b.Client, r.Client), append(b.Back, r.Back)
	b.Block, b.Count, b.Value = append(b.Block, r.Block), append(b.Count, r.Count), append(b.Value, r.Value)
	b.Path, b.Snapshot = append(b.Path, r.Path), append(b.Snapshot, r.Snapshot)
	b.SeenEnds = append(b.SeenEnds, int32(len(b.RunCount)))
	for i := range b.Text {
		if r.Texts != nil {
			b.Text[i] = append(b.Text[i], r.Texts[i]...)
		}
		b.TextEnds[i] = append(b.TextEnds[i], int32(len(b.Text[i])))
	}
}

// view makes b a view of a message's buffers, where Arrow's reader would copy
// each and trust its offsets. The schema has been checked, so their order is known.
func (b *Batch) view(m message.Message, version int) error {
	switch *b = (Batch{}); {
	case m.Rows > MaxRows:
		return fmt.Errorf("it is over the limit of %d rows", MaxRows)
	case m.Nulls:
		return errors.New("it holds a null, which logs do not")
	case m.Rows == 0:
		return nil
	}
	in, n := &buffers{left: m.Buffers}, int(m.Rows)
	b.Phase, b.Op, b.Flags = column[uint8](in, n), column[uint8](in, n), column[uint8](in, n)
	b.DelayNs, b.Client, b.Back = column[int64](in, n), column[uint32](in, n), column[uint64](in, n)
	b.Block, b.Count, b.Value = column[uint64](in, n), column[uint32](in, n), column[uint64](in, n)
	var runs int
	if b.SeenEnds, runs = in.ends(n); runs > MaxRuns {
		return fmt.Errorf("it is over the limit of %d runs seen", MaxRuns)
	}
	in.next() // The runs' own bitmap of nulls.
	b.RunContent, b.RunCount = column[uint8](in, runs), column[uint32](in, runs)
	b.RunValue, b.RunOther = column[uint64](in, runs), column[uint64](in, runs)
	for i := range b.Text {
		ends := column[int32](in, n+1)
		if b.Text[i] = in.next(); !in.bad && ends[0] != ends[n] {
			b.TextEnds[i], in.bad = ends, !ascending(ends) || int(ends[n]) > len(b.Text[i])
		}
	}
	if version > 1 {
		b.Path, b.Snapshot = column[uint16](in, n), column[uint16](in, n)
	}
	if in.bad {
		return errors.New("its Arrow batch is malformed")
	}
	return nil
}

// buffers hands out those of one message in turn, and remembers if one was missing or short.
type buffers struct {
	left [][]byte
	bad  bool
}

func (in *buffers) next() (b []byte) {
	if in.bad = in.bad || len(in.left) == 0; !in.bad {
		b, in.left = in.left[0], in.left[1:]
	}
	return b
}

// column skips a bitmap of nulls, and takes n values.
func column[T integer](in *buffers, n int) []T {
	in.next()
	values := arrow.GetData[T](in.next())
	if in.bad = in.bad || n < 0 || len(values) < n; in.bad {
		return nil
	}
	return values[:n:n]
}

// ends takes the offsets of n lists, and returns the last too.
func (in *buffers) ends(n int) (ends []int32, last int) {
	ends = column[int32](in, n+1)
	if in.bad = in.bad || !ascending(ends); in.bad {
		return nil, 0
	}
	return ends, int(ends[n])
}

func ascending(ends []int32) bool { return ends[0] >= 0 && slices.IsSorted(ends) }
