package ublk

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

type reply struct {
	tag    uint16
	result int32
}

// mailbox carries replies to a queue's thread. That thread sleeps in the
// kernel, where no channel can wake it, so it watches an eventfd as its doorbell.
type mailbox struct {
	doorbellFD int
	// asleep spares the system call for all but the first reply of a batch.
	asleep atomic.Bool

	mu      sync.Mutex
	replies []reply
	closed  bool
}

func newMailbox() (*mailbox, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("make an eventfd: %w", err)
	}
	return &mailbox{doorbellFD: fd}, nil
}

// post must not be called after close.
func (m *mailbox) post(r reply) {
	m.mu.Lock()
	m.replies = append(m.replies, r)
	m.mu.Unlock()
	if m.asleep.Swap(false) {
		m.ringDoorbell()
	}
}

// collect trades a used slice for the waiting replies. Any later reply rings
// the doorbell, until awake is called.
func (m *mailbox) collect(used []reply) []reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asleep.Store(true)
	replies := m.replies
	m.replies = used[:0]
	return replies
}

func (m *mailbox) awake() { m.asleep.Store(false) }

// interrupt wakes the thread without a reply, and may race with close.
func (m *mailbox) interrupt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.ringDoorbell()
	}
}

// ringDoorbell cannot block or fail short of 2^64 rings, so the count is never read.
func (m *mailbox) ringDoorbell() {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(m.doorbellFD), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	closeDescriptor(m.doorbellFD)
}
