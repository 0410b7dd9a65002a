package ublk

import (
	"errors"
	"io"
	"syscall"

	"github.com/stampede/stampede/ublk/internal/abi"
)

// handler turns the kernel's requests into backend calls.
type handler struct {
	backend   Backend
	flusher   Flusher
	fuaWriter FUAWriter
	discarder Discarder
	zeroer    Zeroer
}

func newHandler(b Backend) handler {
	h := handler{backend: b}
	h.flusher, _ = b.(Flusher)
	h.fuaWriter, _ = b.(FUAWriter)
	h.discarder, _ = b.(Discarder)
	h.zeroer, _ = b.(Zeroer)
	return h
}

// failed is the result of a request that failed for no more particular reason.
const failed = -int32(syscall.EIO)

// handle returns the result to commit: the bytes moved, or a negated errno.
func (h handler) handle(r abi.Request, buffer []byte) int32 {
	offsetBytes := int64(r.StartSector) << abi.SectorShift
	lengthBytes := int64(r.Sectors) << abi.SectorShift
	switch op := r.OpFlags & abi.OpMask; {
	case op == abi.OpRead:
		n, err := h.backend.ReadAt(buffer[:lengthBytes:lengthBytes], offsetBytes)
		if errors.Is(err, io.EOF) {
			err = nil // A ReaderAt may say so along with the last byte.
		}
		return transferResult(n, lengthBytes, err)
	case op == abi.OpWrite && r.OpFlags&abi.RequestFUA != 0 && h.fuaWriter != nil:
		n, err := h.fuaWriter.WriteAtFUA(buffer[:lengthBytes:lengthBytes], offsetBytes)
		return transferResult(n, lengthBytes, err)
	case op == abi.OpWrite:
		n, err := h.backend.WriteAt(buffer[:lengthBytes:lengthBytes], offsetBytes)
		return transferResult(n, lengthBytes, err)
	case op == abi.OpFlush && h.flusher != nil:
		return errorResult(h.flusher.Flush())
	case op == abi.OpDiscard && h.discarder != nil:
		return errorResult(h.discarder.Discard(offsetBytes, lengthBytes))
	case op == abi.OpWriteZeroes && h.zeroer != nil:
		return errorResult(h.zeroer.WriteZeroes(offsetBytes, lengthBytes, r.OpFlags&abi.RequestNoUnmap == 0))
	}
	return -int32(syscall.EOPNOTSUPP)
}

// transferResult fails a short transfer. The kernel would send the rest again,
// and so hide the backend's mistake, or loop for ever on an empty write.
func transferResult(n int, lengthBytes int64, err error) int32 {
	if err != nil {
		return errorResult(err)
	}
	if int64(n) != lengthBytes {
		return failed
	}
	return int32(n)
}

// errorResult withholds EOPNOTSUPP, which the kernel reports as the success of
// a flush or a discard.
func errorResult(err error) int32 {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != 0 && errno != syscall.EOPNOTSUPP {
		return -int32(errno)
	}
	return failed
}
