package journal

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

// recording keeps what it is given, and tells of each batch.
type recording struct {
	events  []formats.Event
	written chan struct{}
	closed  bool
}

func (r *recording) Write(events []formats.Event) error {
	for _, e := range events {
		e.Seen = slices.Clone(e.Seen)
		r.events = append(r.events, e)
	}
	if r.written != nil {
		r.written <- struct{}{}
	}
	return nil
}

func (r *recording) Close() error {
	r.closed = true
	return nil
}

func TestManyWorkersMakeOneValidHistory(t *testing.T) {
	const workers, each = 8, batches * batchRows / 8
	w := &recording{}
	j := New(w, time.Now())
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			seen := make([]formats.Run, 1)
			for range each {
				id := j.Call(formats.Event{Op: formats.Read, Count: 1})
				slot := j.Reserve()
				seen[0] = formats.Run{Value: id, Count: 1}
				slot.Fill(formats.Event{ID: id, Phase: formats.OK, Seen: seen})
			}
		})
	}
	all.Wait()
	if err := j.Close(); err != nil || !w.closed {
		t.Fatal(err, w.closed)
	}
	ops, err := formats.Pair(formats.NewEventReader(formats.Header{Model: formats.ModelBlock}, w.events, true))
	if err != nil || len(ops) != workers*each {
		t.Fatalf("%d operations, %v", len(ops), err)
	}
	for _, op := range ops {
		if op.Outcome.Seen[0].Value != op.Call.ID {
			t.Fatalf("%+v has another's content", op)
		}
	}
}

func TestACallIsWrittenWithoutWaitingForMore(t *testing.T) {
	w := &recording{written: make(chan struct{})}
	j := New(w, time.Now())
	j.Call(formats.Event{Op: formats.Flush})
	<-w.written
	if err := j.Close(); err != nil || len(w.events) != 1 {
		t.Fatal(err, w.events)
	}
	j.Outcome(formats.Event{Phase: formats.OK})
	if err := j.Close(); err != nil || len(w.events) != 1 {
		t.Fatal("a row after Close:", err, w.events)
	}
}
