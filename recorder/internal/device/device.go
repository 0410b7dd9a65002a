// Package device is the one view that workloads have of every block target.
package device

import (
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats"
)

// Info holds a target's limits and the commands that it offers.
type Info struct {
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
}

// Request is one command: a Read, Write, Zero, Discard or Flush.
type Request struct {
	Op          formats.Op
	OffsetBytes int64
	LengthBytes int64
	// Data is LengthBytes long for a Read or Write, and aligned for O_DIRECT.
	Data    []byte
	FUA     bool
	NoUnmap bool
}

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

// Device is an open target.
type Device interface {
	Info() Info
	// Do sends one request and waits for it, never retrying. Each worker, a
	// small number from 0, has one request in flight at most.
	Do(worker int, r Request) error
	// Close may be called twice, and while requests are in flight.
	Close() error
}
