package disk

// Faults in how a request's bytes get to their address.

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// lostWrite has a submission ring that drops an entry each time round.
func lostWrite(in *injector, below layer) layer {
	return func(r request) error {
		if r.op == opWrite && in.due() {
			in.fire()
			return nil
		}
		return below(r)
	}
}

// tornWrite ignores the count that its backing write returns.
func tornWrite(in *injector, below layer) layer {
	return func(r request) error {
		if r.op == opWrite && r.lengthBytes > minSectorBytes && in.due() {
			in.fire()
			r = r.slice(r.offsetBytes, r.offsetBytes+roundDown(r.lengthBytes/2, minSectorBytes))
		}
		return below(r)
	}
}

// writeError fails writes honestly, having applied none, some or all of their pages.
func writeError(in *injector, below layer) layer {
	return func(r request) error {
		if r.op != opWrite || !in.due() {
			return below(r)
		}
		halves := in.fired.Add(1) % 3
		end := min(roundUp(r.offsetBytes+r.lengthBytes*halves/2, pageBytes), r.endBytes())
		if halves > 0 {
			if err := below(r.slice(r.offsetBytes, end)); err != nil {
				return err
			}
		}
		return fmt.Errorf("injected write error: %w", syscall.EIO)
	}
}

// offsetWrap keeps a request's offset in 32 bits.
func offsetWrap(in *injector, below layer) layer {
	return func(r request) error {
		if r.offsetBytes >= 1<<32 && in.due() {
			in.fire()
			r.offsetBytes %= 1 << 32
		}
		return below(r)
	}
}

// splitWrite advances the offset from one chunk to the next, but not the buffer.
func splitWrite(in *injector, below layer) layer {
	return func(r request) error {
		if r.op != opWrite || r.endBytes() <= in.chunkStart(r)+in.chunkBytes || !in.due() {
			return below(r)
		}
		in.fire()
		return r.split(in.chunkBytes, func(piece request) error {
			piece.data = r.data[:piece.lengthBytes]
			return below(piece)
		})
	}
}

// shortRead transfers at most one chunk, and reports success for all of it.
func shortRead(in *injector, below layer) layer {
	return func(r request) error {
		if r.op == opRead && r.lengthBytes > in.chunkBytes && in.due() {
			in.fire()
			r = r.slice(r.offsetBytes, r.offsetBytes+in.chunkBytes)
		}
		return below(r)
	}
}

// sharedBuffer has two queues, and indexes its bounce buffers by tag alone. A
// read that waits for its reply to be sent can have its data replaced by the
// next read, which has the same tag on the other queue.
func sharedBuffer(in *injector, below layer) layer {
	var mu sync.Mutex
	var waiting []byte
	return func(r request) error {
		if err := below(r); err != nil || r.op != opRead || r.lengthBytes > in.chunkBytes {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if waiting != nil {
			if n := min(len(waiting), len(r.data)); !bytes.Equal(waiting[:n], r.data[:n]) {
				in.fire()
			}
			copy(waiting, r.data)
		} else if in.due() {
			waiting = r.data
			mu.Unlock()
			in.pause()
			mu.Lock()
			waiting = nil
		}
		return nil
	}
}

// strayByte completes a request after its buffer has gone to another write.
// The status goes where the earlier request's data ended.
func strayByte(in *injector, below layer) layer {
	var previousBytes atomic.Int64
	return func(r request) error {
		if r.lengthBytes == 0 || r.data == nil {
			return below(r)
		}
		at := previousBytes.Swap(r.lengthBytes) + minSectorBytes/2
		if r.op == opWrite && in.due() {
			in.fire()
			r = r.detached()
			r.data[at%r.lengthBytes] ^= 1
		}
		return below(r)
	}
}

// idleFree gives its buffers back to the system when nothing has happened for
// a while. The one already posted for the next write comes back as zeros.
func idleFree(in *injector, below layer) layer {
	var mu sync.Mutex
	var last time.Time
	var freed bool
	return func(r request) error {
		mu.Lock()
		now := time.Now()
		if !last.IsZero() && now.Sub(last) >= in.idle && in.due() {
			freed = true
		}
		last = now
		if freed && r.op == opWrite {
			in.fire()
			freed = false
			r.data = make([]byte, r.lengthBytes)
		}
		mu.Unlock()
		return below(r)
	}
}
