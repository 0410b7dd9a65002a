package nbd

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/stampede/stampede/ublk"
)

// Each connection has at most connectionBudgetBytes in flight, and each
// request counts for at least requestCostBytes: 128 small ones at a time.
const (
	connectionBudgetBytes = 2 * maxPayloadBytes
	requestCostBytes      = connectionBudgetBytes / 128
)

// Export is what a server offers, under every export name. The interfaces
// that Backend implements decide which commands are advertised.
type Export struct {
	Backend   ublk.Backend
	SizeBytes int64
	// SectorBytes is the smallest request, and 512 if left at 0.
	SectorBytes int64
}

// Listen opens the socket that uri names. It takes the place of a Unix socket
// that a killed server has left behind, but of no other file.
func Listen(uri string) (net.Listener, error) {
	a, err := parseURI(uri)
	if err != nil {
		return nil, err
	}
	if err := (URIs{}).ClearRemains(uri); err != nil {
		return nil, err
	}
	return net.Listen(a.network, a.endpoint)
}

// Serve answers clients until ctx is cancelled, and then returns nil. Requests
// reach the backend concurrently, also those of one connection. By the time
// Serve returns, l is closed and the backend is no longer in use.
func Serve(ctx context.Context, l net.Listener, e Export) error {
	defer l.Close()
	if e.SectorBytes == 0 {
		e.SectorBytes = defaultSectorBytes
	}
	if e.SizeBytes <= 0 || bits.OnesCount64(uint64(e.SectorBytes)) != 1 || uint64(e.SectorBytes) > maxSectorBytes {
		return fmt.Errorf("cannot export %d bytes in sectors of %d: the size must be positive, and the sector a power of two up to 64 KiB", e.SizeBytes, e.SectorBytes)
	}
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	for {
		conn, err := l.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("accept an NBD client: %w", err)
		}
		sessions.Go(func() { e.serve(ctx, conn) })
	}
}

// serve runs one session. Whatever ends it concerns that client alone.
func (e Export) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if structured, err := e.welcome(conn); err == nil {
		_ = e.transmit(ctx, conn, structured)
	}
}

func (e Export) transmit(ctx context.Context, conn net.Conn, structured bool) error {
	var running sync.WaitGroup
	defer running.Wait()
	// A goroutine that has served one request waits here for the next, since a new one would have to grow its stack.
	idle := make(chan func())
	defer close(idle)
	in, out := bufio.NewReaderSize(conn, readAheadBytes), &sender{conn: conn}
	budget := semaphore.NewWeighted(connectionBudgetBytes)
	var header [requestBytes]byte
	for {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		r, err := parseRequest(&header)
		if err != nil || r.command == commandDisconnect {
			return err
		}
		var dataBytes int64
		if r.lengthBytes <= maxPayloadBytes && (r.command == commandRead || r.command == commandWrite) {
			dataBytes = int64(r.lengthBytes)
		} else if r.command == commandWrite {
			return fmt.Errorf("a write of %d bytes is over the advertised limit", r.lengthBytes)
		}
		cost := max(dataBytes, requestCostBytes)
		if err := budget.Acquire(ctx, cost); err != nil {
			return err
		}
		data, release := borrow(dataBytes)
		if r.command == commandWrite {
			if _, err := io.ReadFull(in, data); err != nil {
				return err
			}
		}
		serve := func() {
			defer budget.Release(cost)
			defer release()
			var header [maxHeaderBytes]byte
			if out.send(frameReply(header[:0], r, codeFor(e.execute(r, data)), data, structured)) != nil {
				_ = conn.Close()
			}
		}
		select {
		case idle <- serve:
		default:
			running.Go(func() {
				for ; serve != nil; serve = <-idle {
					serve()
				}
			})
		}
	}
}

// frameReply appends the start of a reply to p. Only a read needs a structured one, and one chunk is enough.
func frameReply(p []byte, r request, code uint32, data []byte, structured bool) (header, payload []byte) {
	only := func(kind uint16, lengthBytes int) []byte {
		return chunk{flags: flagDone, kind: kind, cookie: r.cookie, lengthBytes: uint32(lengthBytes)}.appendTo(p)
	}
	switch {
	case r.command != commandRead || code != 0 && !structured:
		return reply{code: code, cookie: r.cookie}.appendTo(p), nil
	case !structured:
		return reply{cookie: r.cookie}.appendTo(p), data
	case code != 0:
		return wire.AppendUint16(wire.AppendUint32(only(chunkError, 6), code), 0), nil
	case len(data) == 0:
		return only(chunkNone, 0), nil
	case data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]):
		return wire.AppendUint32(wire.AppendUint64(only(chunkHole, 12), r.offsetBytes), r.lengthBytes), nil
	}
	return wire.AppendUint64(only(chunkData, 8+len(data)), r.offsetBytes), data
}

// buffers has a pool for each power of two up to maxPayloadBytes.
var buffers [26]sync.Pool

func borrow(lengthBytes int64) (data []byte, release func()) {
	class := bits.Len64(uint64(max(lengthBytes, 1) - 1))
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	return (*buffer)[:lengthBytes], func() { buffers[class].Put(buffer) }
}

func (e Export) execute(r request, data []byte) error {
	if err := e.admit(r); err != nil {
		return err
	}
	offset, length, fua := int64(r.offsetBytes), int64(r.lengthBytes), r.flags&flagFUA != 0
	var err error
	switch r.command {
	case commandRead:
		// A ReaderAt may report the end of the disk together with its last bytes.
		if n, err := e.Backend.ReadAt(data, offset); n < len(data) || !errors.Is(err, io.EOF) {
			return whole(n, err, data)
		}
		return nil
	case commandWrite:
		write := e.Backend.WriteAt
		if durable, ok := e.Backend.(ublk.FUAWriter); ok && fua {
			write, fua = durable.WriteAtFUA, false
		}
		n, writeErr := write(data, offset)
		err = whole(n, writeErr, data)
	case commandZeroes:
		err = syscall.EINVAL
		if zeroer, ok := e.Backend.(ublk.Zeroer); ok {
			err = zeroer.WriteZeroes(offset, length, r.flags&flagNoHole == 0)
		}
	case commandTrim:
		err = syscall.EINVAL
		if discarder, ok := e.Backend.(ublk.Discarder); ok {
			err = discarder.Discard(offset, length)
		}
	case commandFlush:
	default:
		return syscall.EINVAL
	}
	if err != nil || !fua && r.command != commandFlush {
		return err
	}
	if flusher, ok := e.Backend.(ublk.Flusher); ok {
		return flusher.Flush()
	}
	return nil
}

// admit checks a request's flags and range, with the errors that the protocol prescribes.
func (e Export) admit(r request) error {
	var known uint16
	if e.flags()&exportFUA != 0 {
		known |= flagFUA
	}
	if r.command == commandZeroes {
		known |= flagNoHole
	}
	size, length := uint64(e.SizeBytes), uint64(r.lengthBytes)
	outside := r.offsetBytes > size || length > size-r.offsetBytes
	switch {
	case outside && (r.command == commandWrite || r.command == commandZeroes):
		return syscall.ENOSPC
	case outside, r.flags&^known != 0, (r.offsetBytes|length)%uint64(e.SectorBytes) != 0,
		r.command == commandRead && length > maxPayloadBytes:
		return syscall.EINVAL
	}
	return nil
}

func whole(n int, err error, data []byte) error {
	if err == nil && n < len(data) {
		return syscall.EIO
	}
	return err
}
