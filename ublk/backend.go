package ublk

import "io"

// Backend is the storage behind a device. Its methods are called from many
// goroutines at once, also for overlapping ranges. An error that wraps a
// syscall.Errno reaches the caller as nearly as the kernel allows, any other as EIO.
//
// A Backend offers further commands by implementing the other interfaces here.
type Backend interface {
	io.ReaderAt
	io.WriterAt
}

// Flusher is a Backend with a volatile write cache.
type Flusher interface {
	// Flush makes every write that has returned durable.
	Flush() error
}

// FUAWriter is a Flusher that can make one write durable by itself.
type FUAWriter interface {
	WriteAtFUA(p []byte, offsetBytes int64) (int, error)
}

// Discarder is a Backend that can forget a range, whose content is then undefined.
type Discarder interface {
	Discard(offsetBytes, lengthBytes int64) error
}

// Zeroer is a Backend that can fill a range with zeros without being sent them.
type Zeroer interface {
	WriteZeroes(offsetBytes, lengthBytes int64, mayUnmap bool) error
}
