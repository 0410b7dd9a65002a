package formats

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/stampede/stampede/formats/internal/arrowlog"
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
	out    *arrowlog.Writer
	calls  uint64
	timeNs int64
	err    error
}

// NewLogWriter starts a compressed Arrow log, and writes its header at once.
func NewLogWriter(w io.Writer, h Header) (Writer, error) {
	header, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	out, err := arrowlog.NewWriter(w, header)
	if err != nil {
		return nil, err
	}
	return &logWriter{out: out}, nil
}

func (w *logWriter) Write(events []Event) error {
	for len(events) > 0 && w.err == nil {
		n := batchLength(events)
		for i := range events[:n] {
			w.add(&events[i])
		}
		events, w.err = events[n:], w.out.Flush()
	}
	return w.err
}

func (w *logWriter) Close() error {
	if w.err != nil {
		return w.err
	}
	w.err = errClosed
	return w.out.Close()
}

func batchLength(events []Event) int {
	events = events[:min(len(events), batchRows)]
	extraBytes := 0
	for i := range events {
		if extraBytes += events[i].extraBytes(); extraBytes > batchExtraBytes {
			return max(i, 1)
		}
	}
	return len(events)
}

// extraBytes is the size of e's runs and texts.
func (e *Event) extraBytes() int {
	n := len(e.Seen) * runBytes
	if d := e.Detail; d != nil {
		n += len(d.Key) + len(d.Data) + len(d.Expect) + len(d.Code) + len(d.Text)
	}
	return n
}

// texts lists the fields of d in the order of their columns.
func (d *Detail) texts() [arrowlog.Texts]*string {
	return [...]*string{&d.Key, &d.Data, &d.Expect, &d.Code, &d.Text}
}

func (w *logWriter) add(e *Event) {
	row := arrowlog.Row{Phase: uint8(e.Phase), Flags: uint8(e.Flags), DelayNs: e.TimeNs - w.timeNs, Value: e.Value}
	w.timeNs = e.TimeNs
	if e.Phase == OK || e.Phase == Fail || e.Phase == Unknown {
		row.Back = w.calls - 1 - e.ID
	} else {
		row.Op, row.Client, row.Block, row.Count, row.Path, row.Snapshot = uint8(e.Op), e.Client, e.Block, e.Count, e.Path, e.Snapshot
	}
	if e.Phase == Call {
		w.calls++
	}
	if d := e.Detail; d != nil {
		row.Texts = &[...]string{d.Key, d.Data, d.Expect, d.Code, d.Text}
	}
	for _, run := range e.Seen {
		w.out.Batch.AddRun(uint8(run.Content), run.Count, run.Value, run.Other)
	}
	w.out.Batch.Add(&row)
}
