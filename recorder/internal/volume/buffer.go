package volume

import (
	"math/bits"
	"os"
	"sync"
	"unsafe"
)

// Memory must not grow with the clients times the longest request. So a client
// owns only a small buffer, and requests over pooledBufferBytes wait for one of a few.
const (
	// OwnBufferBytes is the longest request whose Prepare never waits.
	OwnBufferBytes    = 64 << 10
	pooledBufferBytes = 1 << 20
	largeBuffers      = 3
)

// buffer starts on a page, as O_DIRECT may demand.
type buffer struct{ bytes []byte }

func (b *buffer) sized(size int64) []byte {
	if int64(cap(b.bytes)) < size {
		page := os.Getpagesize()
		// A request is often a little over a power of two, so a large buffer is not rounded up to the next.
		b.bytes = make([]byte, min(1<<bits.Len64(uint64(size-1)), size+pooledBufferBytes)+int64(page))
		b.bytes = b.bytes[page-int(uintptr(unsafe.Pointer(&b.bytes[0]))%uintptr(page)):]
	}
	return b.bytes[:size]
}

var pooled = sync.Pool{New: func() any { return new(buffer) }}

// buffers lends what is too large for each client to own.
type buffers struct{ large chan *buffer }

func newBuffers() *buffers {
	b := &buffers{large: make(chan *buffer, largeBuffers)}
	for range largeBuffers {
		b.large <- new(buffer)
	}
	return b
}

func (b *buffers) borrow(size int64) *buffer {
	if size > pooledBufferBytes {
		return <-b.large
	}
	return pooled.Get().(*buffer)
}

func (b *buffers) giveBack(borrowed *buffer, size int64) {
	if size > pooledBufferBytes {
		b.large <- borrowed
	} else {
		pooled.Put(borrowed)
	}
}
