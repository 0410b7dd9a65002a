package uring

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Shared lets many goroutines each wait for one operation, at the cost of one system call for a batch of them.
//
// It has no goroutine of its own. A caller who finds nobody about to submit
// first lets the other goroutines queue theirs, and then submits for all. One
// caller at a time sleeps in the kernel, and wakes those whose operations are done.
type Shared struct {
	mu   sync.Mutex
	ring *Ring
	// slots has one for each caller, and waiting counts those in use.
	slots   []slot
	waiting int
	// submitting and reaping say that a caller has taken on that work.
	submitting, reaping bool
	// returning counts the callers that were woken and have not yet been back, and so may soon add to a batch.
	returning int
}

type slot struct {
	// woken is sent to when the operation is done, or when the caller is to reap.
	woken    chan struct{}
	vectors  []unix.Iovec
	result   int32
	inFlight bool
	asleep   bool
	// yield hands op to a Loop, and returns when it is done. It is nil outside of one.
	yield func(*submission) bool
	op    submission
}

// NewShared makes a ring for callers that are numbered from 0. It fails where io_uring is forbidden, or older than Linux 5.19.
func NewShared(callers int) (*Shared, error) {
	r, err := setUp(callers, setupSubmitAll|setupCoopTaskrun)
	if err != nil {
		return nil, err
	}
	s := &Shared{ring: r, slots: make([]slot, callers)}
	// A filter of system calls may allow the one and not the other.
	if err := r.Submit(); err != nil {
		r.Close()
		return nil, err
	}
	return s, nil
}

// Close must not be called while an operation is in flight.
func (s *Shared) Close() { s.ring.Close() }

// Transfer is preadv2 or pwritev2.
func (s *Shared) Transfer(caller, fd int, write bool, pieces [][]byte, offsetBytes int64, flags uint32) (int, error) {
	op := submission{opcode: opRead, fd: int32(fd), offset: uint64(offsetBytes), opFlags: flags}
	op.address, op.length = uint64(uintptr(unsafe.Pointer(&pieces[0][0]))), uint32(len(pieces[0]))
	me := &s.slots[caller]
	// The vectors also keep the pieces on the heap, where they do not move.
	me.vectors = me.vectors[:0]
	for _, piece := range pieces {
		v := unix.Iovec{Base: &piece[0]}
		v.SetLen(len(piece))
		me.vectors = append(me.vectors, v)
	}
	defer clear(me.vectors)
	if len(pieces) > 1 {
		op.opcode, op.address, op.length = opReadv, uint64(uintptr(unsafe.Pointer(&me.vectors[0]))), uint32(len(pieces))
	}
	if write {
		op.opcode++
	}
	return s.do(caller, &op)
}

// Fdatasync is the system call.
func (s *Shared) Fdatasync(caller, fd int) error {
	_, err := s.do(caller, &submission{opcode: opFsync, fd: int32(fd), opFlags: fsyncData})
	return err
}

// Fallocate is the system call.
func (s *Shared) Fallocate(caller, fd int, mode uint32, offsetBytes, lengthBytes int64) error {
	_, err := s.do(caller, &submission{opcode: opFallocate, fd: int32(fd), offset: uint64(offsetBytes), address: uint64(lengthBytes), length: mode})
	return err
}

func (s *Shared) do(caller int, op *submission) (int, error) {
	me := &s.slots[caller]
	me.op = *op
	if me.op.token = uint64(caller); me.yield != nil {
		me.yield(&me.op)
	} else {
		s.await(me)
	}
	if me.result < 0 {
		return 0, unix.Errno(-me.result)
	}
	return int(me.result), nil
}

func (s *Shared) await(me *slot) {
	if me.woken == nil {
		me.woken = make(chan struct{}, 1)
	}
	s.mu.Lock()
	s.ring.push(&me.op)
	me.inFlight, s.waiting, s.returning = true, s.waiting+1, max(s.returning-1, 0)
	if !s.submitting {
		s.submit()
	}
	for me.inFlight {
		if !s.reaping {
			s.reap(me)
			continue
		}
		me.asleep = true
		s.mu.Unlock()
		<-me.woken
		s.mu.Lock()
	}
	if !s.reaping && !s.submitting && s.waiting > 0 {
		s.appointReaper()
	}
	s.mu.Unlock()
}

// submit leaves the system call to reap if the caller is going to do that. It needs the lock, as the next two do.
func (s *Shared) submit() {
	if s.gather(); s.reaping {
		s.mu.Unlock()
		mustEnter(s.ring.Submit())
		s.mu.Lock()
	}
}

// gather lets the other goroutines queue their operations. The caller must enter the kernel next.
func (s *Shared) gather() {
	if s.submitting = true; s.returning > 0 {
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
	}
	s.submitting, s.returning = false, 0
}

// reap sleeps in the kernel until the caller's own operation is done.
func (s *Shared) reap(me *slot) {
	for s.reaping = true; me.inFlight; {
		if s.returning > 0 && !s.submitting {
			// Those just woken are waiting for this processor.
			s.gather()
		}
		s.mu.Unlock()
		mustEnter(s.ring.Wait())
		s.mu.Lock()
		for c, ok := s.ring.Next(); ok; c, ok = s.ring.Next() {
			done := &s.slots[c.Token]
			done.result, done.inFlight, s.waiting, s.returning = c.Result, false, s.waiting-1, s.returning+1
			done.wake()
		}
	}
	s.reaping = false
}

func (s *Shared) appointReaper() {
	for i := range s.slots {
		if s.slots[i].inFlight {
			s.slots[i].wake()
			return
		}
	}
}

func (s *slot) wake() {
	if s.asleep {
		s.asleep = false
		s.woken <- struct{}{}
	}
}

// mustEnter has nobody to return an error to: the kernel may still write to the buffers of what is in flight.
func mustEnter(err error) {
	if err != nil && !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENOMEM) {
		panic(err)
	}
}
