package uring

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ring is one io_uring instance.
type Ring struct {
	fd             int
	rings, entries []byte
	sqHead, sqTail *atomic.Uint32
	cqHead, cqTail *atomic.Uint32
	submissions    []submission
	completions    []Completion
}

// New makes a ring with room for size operations between two submits. The
// caller must have locked its goroutine to its thread.
// Completions arrive only while that thread is in Submit or Wait.
func New(size int) (*Ring, error) {
	return setUp(size, setupCoopTaskrun|setupSingleIssuer|setupDeferTaskrun)
}

func setUp(size int, flags uint32) (*Ring, error) {
	p := params{flags: setupSQE128 | flags}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(size), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, fmt.Errorf("set up io_uring: %w", errno)
	}
	r := &Ring{fd: int(fd)}
	ringsBytes := max(p.sqArray+4*p.sqEntries, p.cqes+p.cqEntries*uint32(unsafe.Sizeof(Completion{})))
	var err error
	if r.rings, err = r.mmap(0, ringsBytes); err == nil {
		r.entries, err = r.mmap(offsetSubmissions, p.sqEntries*uint32(unsafe.Sizeof(submission{})))
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("map io_uring: %w", err)
	}
	r.sqHead, r.sqTail = r.word(p.sqHead), r.word(p.sqTail)
	r.cqHead, r.cqTail = r.word(p.cqHead), r.word(p.cqTail)
	r.submissions = unsafe.Slice((*submission)(unsafe.Pointer(&r.entries[0])), p.sqEntries)
	r.completions = unsafe.Slice((*Completion)(unsafe.Pointer(&r.rings[p.cqes])), p.cqEntries)
	for i := range p.sqEntries {
		r.word(p.sqArray + 4*i).Store(i)
	}
	return r, nil
}

func (r *Ring) mmap(offsetBytes int64, lengthBytes uint32) ([]byte, error) {
	return unix.Mmap(r.fd, offsetBytes, int(lengthBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
}

func (r *Ring) word(offsetBytes uint32) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.rings[offsetBytes]))
}

// Close cancels whatever is in flight.
func (r *Ring) Close() {
	_ = unix.Munmap(r.entries)
	_ = unix.Munmap(r.rings)
	_ = unix.Close(r.fd)
}

// Command queues a driver command, whose payload is a C struct of at most 80 bytes.
func Command[T any](r *Ring, fd int, command uint32, payload T, token uint64) {
	s := submission{opcode: opURingCmd, fd: int32(fd), offset: uint64(command), token: token}
	copy(s.payload[:], unsafe.Slice((*byte)(unsafe.Pointer(&payload)), unsafe.Sizeof(payload)))
	r.push(&s)
}

// Watch queues a poll that completes each time fd is made readable, until a
// completion is Final.
func (r *Ring) Watch(fd int, token uint64) {
	r.push(&submission{opcode: opPollAdd, fd: int32(fd), length: pollMultishot, opFlags: unix.POLLIN, token: token})
}

// TieToThread sends what is queued, and makes the kernel cancel the ring's
// driver commands as soon as its thread ends. Otherwise that waits for the
// descriptor to close, and so for every other thread of a dying process. The
// kernel is that prompt only for a thread that has a request on an io_uring's
// descriptor, so this leaves one in flight: a poll of a second, idle ring.
func (r *Ring) TieToThread(token uint64) error {
	idle, err := New(1)
	if err != nil {
		return err
	}
	defer idle.Close()
	r.Watch(idle.fd, token)
	return r.Submit()
}

// Final reports that the operation will not complete again.
func (c Completion) Final() bool { return c.flags&completionMore == 0 }

func (r *Ring) push(s *submission) {
	tail := r.sqTail.Load()
	if int(tail-r.sqHead.Load()) == len(r.submissions) {
		panic("uring: more operations queued than the ring was made for")
	}
	r.submissions[tail&uint32(len(r.submissions)-1)] = *s
	r.sqTail.Store(tail + 1)
}

// Next takes the oldest completion, if there is one.
func (r *Ring) Next() (Completion, bool) {
	head := r.cqHead.Load()
	if head == r.cqTail.Load() {
		return Completion{}, false
	}
	c := r.completions[head&uint32(len(r.completions)-1)]
	r.cqHead.Store(head + 1)
	return c, true
}

// Submit sends what is queued, without waiting.
func (r *Ring) Submit() error { return r.enter(0, nil) }

// WaitAlone is Wait for a caller that has woken no goroutine, and so need not hand its processor on.
func (r *Ring) WaitAlone() error { return r.enter(1, nil) }

// Await sends what is queued and takes the next completion, or returns
// os.ErrDeadlineExceeded.
func (r *Ring) Await(timeout time.Duration) (Completion, error) {
	var pin runtime.Pinner
	defer pin.Unpin()
	left := new(timespec)
	pin.Pin(left)
	argument := waitArgument{timeout: uint64(uintptr(unsafe.Pointer(left)))}
	for deadline := time.Now().Add(timeout); timeout > 0; timeout = time.Until(deadline) {
		left.seconds, left.nanoseconds = int64(timeout/time.Second), int64(timeout%time.Second)
		if err := r.enter(1, &argument); err != nil {
			return Completion{}, err
		}
		if c, ok := r.Next(); ok {
			return c, nil
		}
	}
	return Completion{}, os.ErrDeadlineExceeded
}

func (r *Ring) enter(completions uintptr, argument *waitArgument) error {
	flags, argumentBytes := uintptr(enterGetEvents), uintptr(0)
	if argument != nil {
		flags, argumentBytes = flags|enterExtArg, unsafe.Sizeof(*argument)
	}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), r.queued(), completions, flags, uintptr(unsafe.Pointer(argument)), argumentBytes)
	return enterError(errno)
}

func (r *Ring) queued() uintptr { return uintptr(r.sqTail.Load() - r.sqHead.Load()) }

func enterError(errno unix.Errno) error {
	if errno == 0 || errno == unix.ETIME || errno.Temporary() {
		return nil
	}
	return fmt.Errorf("enter io_uring: %w", errno)
}
