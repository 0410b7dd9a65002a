package drive

import (
	"errors"
	"fmt"
	"time"

	"github.com/stampede/stampede/formats"
)

const watchEvery = 50 * time.Millisecond

// watch ends a run in which a request hangs or the log cannot be written.
// It also lets go of a target that has fallen silent during its crash.
func (e *Engine) watch() {
	var (
		calls   int64
		silent  time.Duration
		givenUp bool
	)
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-e.ctx.Done():
			return
		case <-e.config.Journal.Failed():
			e.Abort(errors.New("the log cannot be written"))
		case <-ticks:
			// Unlike the clock, ticks stand still while the recorder itself is held up or suspended.
			oldest, open := e.oldestRequest(watchEvery)
			if oldest.age > e.config.IOTimeout && !givenUp {
				givenUp = true
				go e.giveUp(oldest)
			}
			conn, before := e.connection.Load(), calls
			calls, silent = e.config.Journal.Calls(), silent+watchEvery
			switch a := e.interruption.Load(); {
			case calls != before || !conn.expected.Load() || conn.stopped.Load():
				silent = 0
			case silent > grace:
				conn.disturbed.Store(open > 0)
				e.letGo(conn)
			case open == 0 && a != nil && a.Unproven && !e.probing.Swap(true):
				go e.probeCrash(conn)
			}
		}
	}
}

// probeCrash sends a read for a load that has nothing left to send, as that of a short replay.
func (e *Engine) probeCrash(conn *connection) {
	defer e.probing.Store(false)
	_ = e.send(conn, conn.paths[0], e.ownClient(), Op{Kind: formats.Read, Span: Span{e.Range().Block, 1}}) // The log has any failure.
}

// oldestRequest ages the requests that await an outcome, and counts them. Those that an action is about to cut off do not age.
func (e *Engine) oldestRequest(aging time.Duration) (oldest request, open int) {
	for _, c := range e.clients {
		c.mu.Lock()
		if r := &c.request; r.open {
			if !r.connection.ending() {
				r.age += aging
			}
			if open++; open == 1 || r.id < oldest.id {
				oldest = *r
			}
		}
		c.mu.Unlock()
	}
	return oldest, open
}

var opNames = map[formats.Op]string{
	formats.Read: "read", formats.Write: "write", formats.Zero: "write-zeroes", formats.Discard: "discard", formats.Extents: "block status",
}

func (e *Engine) describe(r request) string {
	what := "flush"
	if r.op.Kind != formats.Flush {
		what = fmt.Sprintf("%s of %d bytes at offset %d", opNames[r.op.Kind], r.op.Count*e.config.BlockBytes, r.op.Block*e.config.BlockBytes)
	}
	if r.op.Snapshot > 0 {
		what += fmt.Sprint(" of snapshot ", r.op.Snapshot)
	} else if e.Paths() > 1 {
		what += fmt.Sprint(" on path ", r.op.Path+1)
	}
	return fmt.Sprintf("operation %d (client %d's %s)", r.id, r.client, what)
}
