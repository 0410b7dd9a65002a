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
		calls  int64
		silent time.Duration
	)
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-e.ctx.Done():
			return
		case <-e.config.Journal.Failed():
			e.Abort(errors.New("the log cannot be written"))
		case <-ticks:
			// Unlike the clock, ticks stand still while the recorder itself is held up or suspended.
			if oldest, _ := e.oldestRequest(watchEvery); oldest.age > e.config.IOTimeout {
				e.Abort(fmt.Errorf("%s got no answer in %v; look for it in the server's log, or raise --io-timeout", e.describe(oldest), e.config.IOTimeout))
			}
			conn, before := e.connection.Load(), calls
			if calls, silent = e.config.Journal.Calls(), silent+watchEvery; calls != before || !conn.doomed.Load() || conn.stopped.Load() {
				silent = 0
			} else if silent > grace {
				e.letGo(conn)
			}
		}
	}
}

// oldestRequest ages the requests that await an outcome, and counts them. Those that an action is about to cut off do not age.
func (e *Engine) oldestRequest(aging time.Duration) (oldest request, open int) {
	for _, c := range e.clients {
		c.mu.Lock()
		if r := &c.request; r.open {
			if !r.connection.ending() {
				r.age += aging
			}
			if open++; open == 1 || r.age > oldest.age {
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
