package drive

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
)

const (
	// Requests over ownBufferBytes share a few buffers, so that memory does not grow with workers times MaxIOBytes.
	ownBufferBytes = 1 << 20
	largeBuffers   = 3
	// maxFailures in a row mean that the target is gone or full.
	maxFailures = 1000
)

// client has one request in flight at most.
type client struct {
	examiner *stamp.Examiner
	buffer   []byte

	mu      sync.Mutex
	request request
}

type request struct {
	op     Op
	id     uint64
	client int
	// open says that the log has the call and awaits the outcome.
	open bool
	age  time.Duration
	// err is the failure of a request that a crash cut off.
	err error
}

// Do sends op as the given client, and logs it. It returns false once no more
// operations may be sent, because the run is stopping or the target has crashed.
func (e *Engine) Do(clientID int, op Op) bool {
	if op.Kind != formats.Flush && !e.config.Range.Holds(op.Span) {
		r, unit := e.config.Range, e.config.BlockBytes
		e.Abort(fmt.Errorf("refused to touch %d blocks of %d bytes from block %d: the run must stay between offsets %d and %d",
			op.Count, unit, op.Block, r.Block*unit, r.End()*unit))
		return false
	}
	c := e.clients[clientID]
	switch size := op.Count * e.config.BlockBytes; {
	case op.Kind != formats.Read && op.Kind != formats.Write:
		e.send(clientID, op, nil)
	case size <= ownBufferBytes:
		c.buffer = aligned(c.buffer, size)
		e.send(clientID, op, c.buffer)
	default:
		buffer := aligned(<-e.large, size)
		e.send(clientID, op, buffer)
		e.large <- buffer
	}
	if op.ThenCrash {
		e.Strike()
	}
	return !e.halted.Load()
}

func (e *Engine) send(clientID int, op Op, data []byte) {
	c, log := e.clients[clientID], e.config.Journal
	r := device.Request{
		Op: op.Kind, OffsetBytes: op.Block * e.config.BlockBytes, LengthBytes: op.Count * e.config.BlockBytes, Data: data,
		FUA: op.Flags&formats.FUA != 0, NoUnmap: op.Flags&formats.NoUnmap != 0,
	}
	call := formats.Event{Op: op.Kind, Flags: op.Flags, Client: uint32(clientID), Block: uint64(op.Block), Count: uint32(op.Count)}
	switch {
	case op.Kind != formats.Write:
		e.config.Stamps.Poison(data)
	case op.Blank:
		clear(data)
	default:
		call.Value = e.config.Stamps.Fill(data, r.OffsetBytes)
	}

	c.mu.Lock()
	if e.halted.Load() {
		c.mu.Unlock()
		return
	}
	target := e.device
	sent := request{op: op, client: clientID, open: true, id: log.Call(call)}
	c.request = sent
	c.mu.Unlock()

	err := target.Do(clientID, r)

	slot, mine := e.settle(c, err)
	if !mine {
		return
	}
	if err != nil {
		slot.Fill(e.failure(sent, err))
		return
	}
	outcome := formats.Event{ID: sent.id, Phase: formats.OK}
	if op.Kind == formats.Read {
		outcome.Seen = c.examiner.Examine(data, r.OffsetBytes)
	}
	slot.Fill(outcome)
	if e.failures.Load() != 0 {
		e.failures.Store(0)
	}
}

// settle fixes the moment of an outcome, unless it is for a crash to log it.
func (e *Engine) settle(c *client, err error) (slot journal.Slot, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.request.open {
		return slot, false
	}
	if err != nil && e.crashing.Load() {
		c.request.err = err
		e.halted.Store(true)
		return slot, false
	}
	c.request.open = false
	return e.config.Journal.Reserve(), true
}

// failure returns the outcome of a failed request, and ends the run if the target is gone.
func (e *Engine) failure(r request, err error) formats.Event {
	outcome := formats.Event{ID: r.id, Phase: formats.Unknown, Detail: detailOf(err)}
	switch {
	case errors.Is(err, device.ErrNoReply):
		e.Abort(fmt.Errorf("the target went away during %s: %w", e.describe(r), err))
		return outcome
	case r.op.Kind == formats.Read:
		outcome.Phase = formats.Fail
	default:
		outcome.Flags = formats.Replied
	}
	if e.failures.Add(1) == maxFailures {
		e.Abort(fmt.Errorf("%d requests failed in a row, the last being %s: %w", maxFailures, e.describe(r), err))
	}
	return outcome
}

// Summary is what a log says of an error: its first line. The rest may be a server's output, with anything in it.
func Summary(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("%.1000s", line)
}

func detailOf(err error) *formats.Detail {
	detail := &formats.Detail{Text: Summary(err)}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		detail.Code = errnoName(errno)
	}
	return detail
}

// aligned returns size bytes that start on a page, as O_DIRECT may demand. It reuses buffer if it can.
func aligned(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) < size {
		page := os.Getpagesize()
		buffer = make([]byte, 1<<bits.Len64(uint64(size-1))+page)
		buffer = buffer[page-int(uintptr(unsafe.Pointer(&buffer[0]))%uintptr(page)):]
	}
	return buffer[:size]
}
