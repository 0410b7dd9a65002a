package drive

import (
	"fmt"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
)

// probeWithin is the most time that a target gets to show that it answers others.
const probeWithin = 5 * time.Second

// giveUp ends the run on a request that hangs. First it tells a lost request from a target that is silent,
// or only slow: it stops the load, sends a request of the same kind, and waits as long again.
func (e *Engine) giveUp(r request) {
	hang := title.With("a request got no answer",
		fmt.Errorf("%s got no answer in %v; look for it in the server's log, or raise --io-timeout", e.describe(r), e.config.IOTimeout))
	e.fail(hang)
	defer e.Abort(hang)
	// Even the question whether a fault is on may hang.
	defer time.AfterFunc(2*e.config.IOTimeout+probeWithin+grace, func() { e.Abort(hang) }).Stop()
	undisturbed := func() bool { return !e.actions.Acting() && !e.actions.Excused() }
	if r.op.Snapshot > 0 || r.client == e.ownClient() || !undisturbed() || !e.answersAnother(r) {
		return
	}
	for waited := time.Duration(0); waited < e.config.IOTimeout; waited += watchEvery {
		if oldest, open := e.oldestRequest(0); open == 0 || oldest.id != r.id || e.ctx.Err() != nil {
			return
		}
		time.Sleep(watchEvery)
	}
	if undisturbed() && e.answersAnother(r) {
		e.config.Journal.NoteEvent(formats.Event{Value: uint64(2 * e.config.IOTimeout), Detail: &formats.Detail{Key: formats.NoteUnanswered}})
	}
}

// answersAnother sends a request like r on its path, as far from it as the range allows.
func (e *Engine) answersAnother(r request) bool {
	op, all := r.op, e.Range()
	if op.Kind != formats.Flush {
		op.Span = Span{all.Block + (op.Block-all.Block+op.Count+(all.Count-op.Count)/2)%all.Count, 1}
	}
	op = Op{Kind: op.Kind, Flags: op.Flags, Span: op.Span, Path: op.Path}
	answered := make(chan error, 1)
	go func() { answered <- e.send(r.connection, r.connection.paths[op.Path], e.ownClient(), op) }()
	select {
	case err := <-answered:
		return err == nil
	case <-time.After(min(e.config.IOTimeout, probeWithin)):
	case <-e.ctx.Done():
	}
	return false
}
