package disk

// The fault model.
//
// A fault is one defect in an otherwise correct server, written as a layer
// around the correct disk. It sees only what such a server sees: commands,
// addresses, lengths, data and time. It knows nothing of stamps, workers or workloads.
//
// Most faults are a mechanism that does harm only when requests meet it in the
// right way: two in one chunk at once, one across a boundary, one after a
// pause. Five parameters shape them.
//
//   - chunk is the size of the server's own unit: a cluster, a stripe, a buffer.
//   - window is how long a race stays open. It stands for the backing I/O that
//     a real server would be waiting for.
//   - pool is the space behind a thin disk.
//   - idle is the time after which a timer goes off.
//   - rate makes the defective path rare: of each rate requests that could take
//     it, one does. The seed picks which. A race must still be won on top of that.
//     With 0 none does, which gives the fault's correct twin.
//
// A fault has fired when it has done what a correct disk would not. That is not
// always visible: the damage may be overwritten before anybody reads it.
//
// Left out: requests that hang, decay of the medium, caches
// that belong to one connection, and more than one fault at a time. The seed
// does not fix how goroutines interleave. Only the durability faults keep state
// on the medium; the others are not meant to be killed and restarted.

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

// injector is what a fault's layer works with.
type injector struct {
	Fault
	disk      *Disk
	seed      uint64
	chances   atomic.Uint64
	fired     atomic.Int64
	onRecover func() error
	// onMigrated is called while a migration holds the requests.
	onMigrated func() error
	// meanwhile, if set, takes the place of a window's time, so that a test can win each race.
	meanwhile func()
}

// due counts one chance to take the defective path, and says whether to take it.
func (in *injector) due() bool {
	if in.rate == 0 {
		return false
	}
	n, rate := in.chances.Add(1)-1, uint64(in.rate)
	// A fixed place in each period could fall into step with a workload.
	var random rand.PCG
	random.Seed(in.seed, n/rate)
	return n%rate == random.Uint64()%rate
}

func (in *injector) fire() { in.fired.Add(1) }

// strikes counts a chance, and fires if the fault is due.
func (in *injector) strikes() bool {
	due := in.due()
	if due {
		in.fire()
	}
	return due
}

// pause holds a race open. It yields rather than sleeps, because a sleep of
// microseconds may last a millisecond.
func (in *injector) pause() {
	if in.meanwhile != nil {
		in.meanwhile()
		return
	}
	for start := time.Now(); time.Since(start) < in.window; {
		runtime.Gosched()
	}
}

func (in *injector) chunkStart(r request) int64 { return roundDown(r.offsetBytes, in.chunkBytes) }

// byChunk returns a layer that gives each piece of a request within one chunk
// to l, and flushes to below.
func (in *injector) byChunk(below, l layer) layer {
	return func(r request) error {
		if r.op == opFlush {
			return below(r)
		}
		return r.split(in.chunkBytes, l)
	}
}

func (in *injector) recover() error {
	if in.onRecover == nil {
		return nil
	}
	return in.onRecover()
}
