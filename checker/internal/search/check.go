package search

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
)

// What porcupine holds, from its source, doubled because the collector lets the
// heap grow to twice what is live. TestMemoryLimitBoundsTheHeap holds them to the truth.
const (
	// operationBytes covers an operation's two entries and two list nodes, with their slices' spare room.
	operationBytes = 600
	// visitBytes covers a cache entry, its map slot and a small state, but not its set of operations.
	visitBytes = 280
)

// auditSteps is the number of model calls between looks at the clock and the shared account.
const auditSteps = 256

// Check decides whether ops are linearizable. The model needs Init and Step,
// and states of a few words each; its Partition is not used.
func (b *Budget) Check(model porcupine.Model, ops []porcupine.Operation) Outcome {
	if len(ops) == 0 {
		return Legal
	}
	// Setting up is not worth it for a turn that is too short to get through the history once.
	if b.turn.spend(int64(len(ops))) {
		return OutOfTime
	}
	m := &meter{
		budget:     b,
		deadline:   b.enter(1),
		visitBytes: visitBytes + int64(len(ops))*2/7,
		usedBytes:  operationBytes * int64(len(ops)),
		ended:      make(chan Outcome, 1),
	}
	defer b.leave(1)
	if m.audit(); m.stopped {
		b.heldBytes.Add(-m.chargedBytes)
		return <-m.ended
	}
	// A stopped search still has to back out of every choice that it made,
	// which can be slow. It calls the model no more, so nobody waits for it.
	go func() {
		legal := porcupine.CheckOperations(m.wrap(model), ops)
		m.release()
		switch {
		case m.stopped:
		case legal:
			m.stop(Legal)
		default:
			m.stop(Illegal)
		}
	}()
	return m.wait()
}

// wait also gives up on a long history that porcupine is still sorting, out of the meter's reach.
func (m *meter) wait() Outcome {
	clock := time.NewTimer(time.Until(m.deadline))
	defer clock.Stop()
	select {
	case outcome := <-m.ended:
		return outcome
	case <-clock.C:
	case <-m.budget.done:
	}
	if m.claimed.CompareAndSwap(false, true) {
		return OutOfTime
	}
	return <-m.ended
}

// meter counts the work of one search, on that search's goroutine.
type meter struct {
	budget   *Budget
	deadline time.Time
	steps    int
	// usedBytes runs ahead of chargedBytes, which the shared account knows of.
	usedBytes, chargedBytes int64
	visitBytes              int64
	stopped                 bool
	ended                   chan Outcome
	// claimed is set by the search as it first calls the model, or before that by a caller that has given up.
	claimed atomic.Bool
}

func (m *meter) wrap(model porcupine.Model) porcupine.Model {
	equal := model.Equal
	if equal == nil {
		equal = func(a, b any) bool { return a == b }
	}
	return porcupine.Model{
		Init: func() any {
			if m.stopped = !m.claimed.CompareAndSwap(false, true); m.stopped {
				return nil
			}
			return model.Init()
		},
		Hash: model.Hash,
		Step: func(state, input, output any) (bool, any) {
			if m.tick(); m.stopped {
				return false, state
			}
			ok, next := model.Step(state, input, output)
			if ok {
				m.usedBytes += m.visitBytes
			}
			return ok, next
		},
		// Porcupine stores the result of every legal step unless it finds an equal one stored.
		Equal: func(a, b any) bool {
			if m.tick(); m.stopped || equal(a, b) {
				m.usedBytes -= m.visitBytes
				return true
			}
			return false
		},
	}
}

func (m *meter) tick() {
	if m.steps++; m.steps%auditSteps == 0 && !m.stopped {
		m.audit()
	}
}

func (m *meter) audit() {
	b := m.budget
	heldBytes := b.heldBytes.Add(m.usedBytes - m.chargedBytes)
	m.chargedBytes = m.usedBytes
	switch {
	case b.over(m.deadline), b.turn.spend(auditSteps):
		m.stop(OutOfTime)
	case heldBytes > b.memoryBytes && m.usedBytes > b.shareBytes():
		// The search that gives way is one that took more than its share.
		m.stop(OutOfMemory)
	}
}

func (m *meter) stop(o Outcome) {
	m.stopped = true
	m.ended <- o
}

// release gives the search's memory back. Left to itself, the collector would
// let the next search grow on top of a large dead one.
func (m *meter) release() {
	const worthCollectingBytes = 64 << 20
	if m.chargedBytes > max(m.budget.memoryBytes/8, worthCollectingBytes) {
		runtime.GC()
	}
	m.budget.heldBytes.Add(-m.chargedBytes)
}
