// Package device is the one view that workloads have of every block target.
package device

import (
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats"
)

// MaxIOBytes bounds one read or write, whatever the target allows.
const MaxIOBytes = 32 << 20

// MaxWorkers bounds the numbers that Do takes: the most in a run, and a few for the recorder's own requests.
const MaxWorkers = 1024 + 2

// Options say how to open a target. A way to reach one ignores those that do not concern it.
type Options struct {
	// Connections is how many NBD connections to ask for.
	Connections int
	// Depth is how many requests will usually be in flight.
	Depth int
	// Looped says that the requests are short and that nothing will interrupt them, so that one Loop may send them all.
	Looped bool
	// Spared lists the run's own files. A target that holds one is refused.
	Spared []Spared
	// ReadOnly opens a snapshot, which others may have open, for reads alone.
	ReadOnly bool
	// Buffered sends a file's or a device's writes through the page cache.
	Buffered bool
	// SimpleReplies keeps an NBD server from sending structured replies.
	SimpleReplies bool
	// ShareKey, unless it is 0, lets every opener with the same key use one disk
	// at once, also from other processes. All others are kept out as ever.
	ShareKey uint64
}

// Info holds a target's limits and the commands that it offers.
type Info struct {
	Disk        Disk
	SizeBytes   int64
	SectorBytes int64
	// MaxIOBytes bounds one read or write.
	MaxIOBytes int64
	// MaxZeroBytes and MaxDiscardBytes are 0 where the command is not offered.
	MaxZeroBytes    int64
	MaxDiscardBytes int64
	// ZeroAlwaysUnmaps says that Request.NoUnmap is not offered.
	ZeroAlwaysUnmaps bool
	// WriteCache says that acknowledged writes may be volatile.
	WriteCache bool
	Flush      bool
	// FUA is offered on a Write, and with ZeroFUA on a Zero too.
	FUA, ZeroFUA bool
	// Connections counts NBD connections, and is 0 for other targets.
	Connections int
	// Extents says that the allocation map can be asked.
	Extents bool
	// Duplicates and Compressible say that the run sends such data. Any target takes it, so no Device sets them.
	Duplicates, Compressible bool
	// Settings are facts for the log's header, such as what was negotiated.
	Settings map[string]string
}

// Patterns reports whether the run sends anything but unique data and zeros.
func (i Info) Patterns() bool { return i.Duplicates || i.Compressible }

// Range is a stretch of a target.
type Range struct{ OffsetBytes, LengthBytes int64 }

// AppendRange adds r to the end of ranges, or to the last one if they adjoin.
func AppendRange(ranges []Range, r Range) []Range {
	if last := len(ranges) - 1; last >= 0 && ranges[last].OffsetBytes+ranges[last].LengthBytes == r.OffsetBytes {
		ranges[last].LengthBytes += r.LengthBytes
		return ranges
	}
	return append(ranges, r)
}

// Request is one command: a Read, Write, Zero, Discard, Flush or Extents.
type Request struct {
	Op          formats.Op
	OffsetBytes int64
	LengthBytes int64
	// Data is LengthBytes long for a Read or Write, and aligned for O_DIRECT.
	Data    []byte
	FUA     bool
	NoUnmap bool
	// Segments is how many pieces to send Data in, where a request can have several. 0 is one.
	Segments int
	// Map is where Extents puts its answer.
	Map *Map
}

// Map has the parts of a range that the allocation map calls zeros, and the holes whose
// content it leaves undefined. Each list is in order, and need not be aligned to sectors.
type Map struct{ Zeros, Undefined []Range }

// Transferred returns the error of a read or write that moved n bytes. A short one has failed.
func (r Request) Transferred(n int, err error) error {
	if err == nil && n != len(r.Data) {
		return fmt.Errorf("only %d of %d bytes were transferred", n, len(r.Data))
	}
	return err
}

// ErrNoReply is wrapped by the error of a request that the target never
// answered, such as one cut off by a lost connection. Any other error is the
// target's own reply, and wraps a syscall.Errno where there is one.
var ErrNoReply = errors.New("no reply")

// ErrUnusable marks an error of opening that waiting will not cure, such as a
// malformed URI or a read-only export.
var ErrUnusable = errors.New("unusable target")

// ErrProtocol is wrapped by the errors of a connection on which the server
// broke its protocol. Those of requests wrap ErrNoReply too.
var ErrProtocol = errors.New("the server broke the protocol")

// Unusable marks err with ErrUnusable, and keeps its text.
func Unusable(err error) error { return markedError{err, ErrUnusable} }

// NoReply marks err with ErrNoReply, and keeps its text.
func NoReply(err error) error { return markedError{err, ErrNoReply} }

// Mark makes errors.Is and errors.As find mark in err, and keeps its text.
func Mark(err, mark error) error { return markedError{err, mark} }

type markedError struct {
	error
	mark error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.mark} }

// Device is an open target.
type Device interface {
	Info() Info
	// Do sends one request and waits for it, never retrying. Each worker, a
	// small number from 0, has one request in flight at most.
	Do(worker int, r Request) error
	// Close may be called twice, and while requests are in flight.
	Close() error
}

// Loop runs a device's workers from one event loop, on the goroutine that made it.
type Loop interface {
	// Go starts a worker's work, which must wait for nothing but its own reads and writes.
	Go(worker int, work func())
	// UntilReadable runs the work until a read of fd would not block. It calls batchDone before it waits or returns.
	UntilReadable(fd int, batchDone func())
	// Close runs the work to its end.
	Close()
}

// NewLoop returns nil unless a Device, or a path to one, was opened as Looped and can have a Loop.
func NewLoop(d interface{ Info() Info }) Loop {
	if looper, ok := d.(interface{ NewLoop() Loop }); ok {
		return looper.NewLoop()
	}
	return nil
}
