// Package journal puts the events of many workers into one total order and
// writes them from one goroutine.
//
// A row's time is taken together with its position, so times never decrease.
// Rows go out in batches, when one is full and about every 100 ms. If the
// writer falls behind, the workers block: no row is dropped, and memory stays
// flat. After a write error or Close, further rows are ignored, which leaves
// a prefix of the history, and any prefix is valid.
package journal

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
)

const (
	flushEvery = 100 * time.Millisecond
	batchRows  = 1 << 14
	batchRuns  = 1 << 16
	batches    = 3
)

// Journal is safe for concurrent use.
type Journal struct {
	started time.Time
	free    chan *batch
	sealed  chan *batch
	failed  chan struct{}
	stop    chan struct{}
	done    chan struct{}
	err     error // set before failed is closed

	mu      sync.Mutex
	current *batch // nil once closed
	calls   uint64
	written int64
}

type batch struct {
	events   []formats.Event
	runs     []formats.Run // backs the events' Seen
	runsUsed atomic.Int64
	unfilled sync.WaitGroup
}

// New starts a journal whose time 0 is started, which must come from time.Now
// and be the Started of w's header. The journal owns w from here on.
func New(w formats.Writer, started time.Time) *Journal {
	j := &Journal{
		started: started,
		free:    make(chan *batch, batches),
		sealed:  make(chan *batch, batches),
		failed:  make(chan struct{}),
		stop:    make(chan struct{}),
		done:    make(chan struct{}),
	}
	for range batches {
		j.free <- &batch{events: make([]formats.Event, 0, batchRows), runs: make([]formats.Run, batchRuns)}
	}
	j.current = <-j.free
	go j.write(w)
	go j.tick()
	return j
}

// Call logs e as a call, and returns the ID that its outcome must carry.
// The request must go out after Call returns.
func (j *Journal) Call(e formats.Event) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.Phase, e.ID = formats.Call, j.calls
	if j.add(e) != nil {
		j.calls++
	}
	if e.Op == formats.Write && e.Value != 0 {
		j.written += int64(e.Count)
	}
	return e.ID
}

// Outcome logs e, which holds its call's ID and a Phase of OK, Fail or Unknown.
func (j *Journal) Outcome(e formats.Event) { j.Reserve().Fill(e) }

// Note logs a remark. With formats.Aborted in flags, it says why the run ended early.
func (j *Journal) Note(text string, flags formats.Flags) {
	j.NoteEvent(formats.Event{Flags: flags, Detail: &formats.Detail{Text: text}})
}

// NoteEvent logs e as a note, for those that programs read too.
func (j *Journal) NoteEvent(e formats.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.Phase = formats.Note
	j.add(e)
}

// Slot is the place and time of an outcome whose content is still to come.
type Slot struct {
	batch *batch
	event *formats.Event
}

// Reserve fixes the moment of an outcome, so that working out its content
// does not widen the operation's interval. The log waits for the Slot: fill
// it soon, and before any other use of the Journal.
func (j *Journal) Reserve() Slot {
	j.mu.Lock()
	defer j.mu.Unlock()
	event := j.add(formats.Event{})
	if event == nil {
		return Slot{}
	}
	j.current.unfilled.Add(1)
	return Slot{j.current, event}
}

// Fill completes the outcome. It copies e.Seen and keeps e.Detail.
func (s Slot) Fill(e formats.Event) {
	if s.batch == nil {
		return
	}
	seen := s.batch.keep(e.Seen)
	*s.event = formats.Event{
		ID: e.ID, TimeNs: s.event.TimeNs, Block: e.Block, Value: e.Value, Seen: seen, Detail: e.Detail,
		Count: e.Count, Client: e.Client, Phase: e.Phase, Op: e.Op, Flags: e.Flags,
	}
	s.batch.unfilled.Done()
}

func (b *batch) keep(seen []formats.Run) []formats.Run {
	if len(seen) == 0 {
		return nil
	}
	end := int(b.runsUsed.Add(int64(len(seen))))
	if end > len(b.runs) {
		return slices.Clone(seen)
	}
	kept := b.runs[end-len(seen) : end : end]
	copy(kept, seen)
	return kept
}

// Calls counts the calls logged so far.
func (j *Journal) Calls() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return int64(j.calls)
}

// WrittenBlocks adds up the writes logged so far, but for those of zeros.
func (j *Journal) WrittenBlocks() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.written
}

// Failed is closed when the log cannot be written. The run should then stop,
// and Close gives the cause.
func (j *Journal) Failed() <-chan struct{} { return j.failed }

// Close writes the remaining rows and marks the log complete. It may be
// called twice, and with calls still open.
func (j *Journal) Close() error {
	j.mu.Lock()
	if j.current != nil {
		j.sealed <- j.current
		j.current = nil
		close(j.sealed)
		close(j.stop)
	}
	j.mu.Unlock()
	<-j.done
	return j.err
}

// add gives e its place and time, or returns nil after Close. The caller holds mu.
func (j *Journal) add(e formats.Event) *formats.Event {
	if j.current == nil {
		return nil
	}
	if len(j.current.events) == batchRows || j.current.runsUsed.Load() > batchRuns/2 {
		j.seal()
	}
	b := j.current
	e.TimeNs = int64(time.Since(j.started))
	b.events = append(b.events, e)
	return &b.events[len(b.events)-1]
}

func (j *Journal) seal() {
	j.sealed <- j.current
	j.current = <-j.free
}

func (j *Journal) tick() {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-j.stop:
			return
		case <-ticker.C:
		}
		j.mu.Lock()
		if j.current != nil && len(j.current.events) > 0 {
			j.seal()
		}
		j.mu.Unlock()
	}
}

func (j *Journal) write(w formats.Writer) {
	defer close(j.done)
	for b := range j.sealed {
		b.unfilled.Wait()
		if j.err == nil && len(b.events) > 0 {
			j.check(w.Write(b.events))
		}
		b.events = b.events[:0]
		b.runsUsed.Store(0)
		j.free <- b
	}
	if j.err == nil {
		j.check(w.Close())
	}
}

func (j *Journal) check(err error) {
	if err != nil {
		j.err = fmt.Errorf("cannot write the log: %w; what it holds so far can still be checked", err)
		close(j.failed)
	}
}
