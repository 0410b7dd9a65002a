package disk

// Faults in which a write reaches one of its places too late.

import (
	"sync"
	"sync/atomic"
	"time"
)

// lateRetry gives up on a slow backing write and sends it again. The first
// copy was not cancelled, and lands on whatever has been written since.
func lateRetry(in *injector, below layer) layer {
	land := func(r request) error {
		in.fire()
		return below(r)
	}
	return func(r request) error {
		if r.op == opWrite && in.due() {
			in.disk.after(in.window, land, r.detached())
		}
		return below(r)
	}
}

// replicaLag acknowledges a write that is still on its way to the replica that
// serves reads. Changes stay in order, so nothing is lost for good.
func replicaLag(in *injector, below layer) layer {
	var mu sync.Mutex
	var late request
	var arrives time.Time
	return func(r request) error {
		mu.Lock()
		defer mu.Unlock()
		if late.data != nil {
			overlaps := r.offsetBytes < late.endBytes() && late.offsetBytes < r.endBytes()
			if r.op == opFlush || overlaps && r.modifies() || time.Now().After(arrives) {
				if err := below(late); err != nil {
					return err
				}
				late = request{}
			} else if overlaps {
				in.fire()
			}
		}
		if r.op == opWrite && !r.fua && in.due() && late.data == nil {
			late, arrives = r.detached(), time.Now().Add(in.window)
			return nil
		}
		return below(r)
	}
}

// mirrorOrder writes two mirrors with no lock across them, and reads them in
// turn. The second lies past the end of the disk, on the layer below.
func mirrorOrder(in *injector, below layer) layer {
	var mu sync.Mutex
	var reads atomic.Uint64
	// Only one change at a time waits between the mirrors; others overtake it.
	var waiting request
	mirrored := func(r request) request {
		r.offsetBytes += roundUp(in.disk.sizeBytes, segmentBytes)
		return r
	}
	return func(r request) error {
		if !r.modifies() {
			if reads.Add(1)%2 == 0 {
				r = mirrored(r)
			}
			return below(r)
		}
		mu.Lock()
		defer mu.Unlock()
		if err := below(r); err != nil {
			return err
		}
		if r.offsetBytes < waiting.endBytes() && waiting.offsetBytes < r.endBytes() {
			in.fire()
		} else if r.op == opWrite && in.due() && waiting.data == nil {
			waiting = r
			mu.Unlock()
			in.pause()
			mu.Lock()
			waiting = request{}
		}
		return below(mirrored(r))
	}
}

// expiryLoss buffers a chunk without marking it dirty. Reads are right for as
// long as it stays in use, and the old data returns once it has sat idle.
func expiryLoss(in *injector, below layer) layer {
	type buffer struct {
		data []byte
		used time.Time
	}
	var mu sync.Mutex
	buffers := map[int64]*buffer{}
	return in.byChunk(below, func(r request) error {
		start := in.chunkStart(r)
		mu.Lock()
		defer mu.Unlock()
		b := buffers[start]
		if b != nil && time.Since(b.used) >= in.idle {
			in.fire()
			delete(buffers, start)
			b = nil
		}
		switch {
		case b != nil && r.modifies():
			// This change does mark the chunk dirty, which saves the earlier one too.
			delete(buffers, start)
			r.applyTo(b.data, start)
			whole := writing(b.data, start)
			whole.fua = r.fua
			return below(whole)
		case b == nil && r.op == opWrite && in.due():
			b = &buffer{data: make([]byte, in.chunkBytes)}
			if err := below(reading(b.data, start)); err != nil {
				return err
			}
			buffers[start] = b
		case b == nil:
			return below(r)
		}
		b.used = time.Now()
		r.applyTo(b.data, start)
		return nil
	})
}
