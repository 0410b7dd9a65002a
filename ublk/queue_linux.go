package ublk

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/uring"
	"github.com/stampede/stampede/ublk/internal/abi"
)

// These tokens are no slot's tag.
const (
	doorbellToken = abi.MaxDepth + iota
	tieToken
)

// queue serves one of the kernel's hardware queues. The kernel accepts its
// commands from one thread only, so that thread does nothing else: it hands each
// request to the goroutine of its slot, and commits the replies that come back.
type queue struct {
	id      uint16
	charFD  int
	handler handler
	inline  bool
	// collapse removes the device, before a backend's panic ends the process.
	collapse func()
	// table is the kernel's array of requests, indexed by tag.
	table []byte
	// buffers holds bufferBytes for each slot, and once more as a spare.
	buffers     []byte
	bufferBytes int

	// These belong to the queue's thread.
	ring  *uring.Ring
	slots []slot
	// openSlots counts those that the kernel has not yet closed.
	openSlots int
	// woke says that a slot's goroutine has been given a request since the last wait.
	woke bool
	err  error

	mailbox   *mailbox
	workers   sync.WaitGroup
	abandoned atomic.Bool
	done      chan struct{}
}

type slot struct {
	// requests is nil until the slot is first used. Most never are.
	requests  chan abi.Request
	inBackend bool
}

// startQueue returns once the kernel has a fetch for every slot.
func (s *server) startQueue(id uint16, h handler, o Options) (*queue, error) {
	q := &queue{
		id: id, charFD: s.charFD, handler: h, inline: o.Inline, collapse: s.collapse, bufferBytes: o.MaxIOBytes,
		slots: make([]slot, o.Depth), openSlots: o.Depth, done: make(chan struct{}),
	}
	started := make(chan error)
	go func() {
		defer close(q.done)
		runtime.LockOSThread()
		err := q.open()
		started <- err
		if err == nil {
			err = q.run()
		}
		q.close()
		if err != nil {
			// The thread ends with a locked goroutine, and the kernel then fails
			// the requests that would otherwise wait for it for ever.
			q.err = errors.Join(q.err, err)
			return
		}
		runtime.UnlockOSThread()
	}()
	if err := <-started; err != nil {
		<-q.done
		return nil, err
	}
	return q, nil
}

func tableBytes(depth int) int {
	pageBytes := os.Getpagesize()
	return (depth*int(unsafe.Sizeof(abi.Request{})) + pageBytes - 1) / pageBytes * pageBytes
}

func (q *queue) open() (err error) {
	depth := len(q.slots)
	offsetBytes := int64(q.id) * int64(tableBytes(abi.MaxDepth))
	if q.table, err = unix.Mmap(q.charFD, offsetBytes, tableBytes(depth), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
		return fmt.Errorf("map its requests: %w", err)
	}
	if q.buffers, err = unix.Mmap(-1, 0, (depth+1)*q.bufferBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE); err != nil {
		return fmt.Errorf("map its buffers: %w", err)
	}
	// Huge pages would make all of each buffer resident for its first 4 KiB.
	_ = unix.Madvise(q.buffers, unix.MADV_NOHUGEPAGE)
	if q.mailbox, err = newMailbox(); err != nil {
		return err
	}
	if q.ring, err = uring.New(depth + 2); err != nil {
		return err
	}
	q.ring.Watch(q.mailbox.doorbellFD, doorbellToken)
	for tag := range uint16(depth) {
		q.send(abi.Fetch, tag, 0, q.buffer(tag))
	}
	// If the process dies while it does I/O on this device, those threads cannot
	// end until their requests fail.
	if err := q.ring.TieToThread(tieToken); err != nil {
		return err
	}
	if c, ok := q.ring.Next(); ok {
		return fmt.Errorf("fetch requests: %w", unix.Errno(-c.Result))
	}
	return nil
}

// run serves until the kernel has closed every slot.
func (q *queue) run() error {
	var replies []reply
	for q.openSlots > 0 {
		replies = q.mailbox.collect(replies)
		for _, r := range replies {
			q.commit(r, q.buffer(r.tag))
		}
		if q.abandoned.Load() {
			q.failUnanswered()
		}
		wait := q.ring.WaitAlone
		if q.woke {
			wait, q.woke = q.ring.Wait, false
		}
		if err := wait(); err != nil {
			return err
		}
		q.mailbox.awake()
		for c, ok := q.ring.Next(); ok; c, ok = q.ring.Next() {
			if err := q.receive(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *queue) receive(c uring.Completion) error {
	switch {
	case c.Token == tieToken:
	case c.Result == -int32(unix.ENODEV):
		q.openSlots--
	case c.Result < 0:
		return fmt.Errorf("queue %d: %w", q.id, unix.Errno(-c.Result))
	case c.Token != doorbellToken:
		q.dispatch(uint16(c.Token))
	case c.Final():
		q.ring.Watch(q.mailbox.doorbellFD, doorbellToken)
	}
	return nil
}

func (q *queue) dispatch(tag uint16) {
	if q.abandoned.Load() {
		q.send(abi.CommitAndFetch, tag, failed, q.spareBuffer())
		return
	}
	r := *(*abi.Request)(unsafe.Pointer(&q.table[uintptr(tag)*unsafe.Sizeof(abi.Request{})]))
	if op := r.OpFlags & abi.OpMask; q.inline && (op == abi.OpRead || op == abi.OpWrite) && r.OpFlags&abi.RequestFUA == 0 {
		q.send(abi.CommitAndFetch, tag, q.handleInline(r, q.buffer(tag)), q.buffer(tag))
		return
	}
	s := &q.slots[tag]
	if s.requests == nil {
		s.requests = make(chan abi.Request, 1)
		q.workers.Add(1)
		go q.work(tag, s.requests)
	}
	s.inBackend, q.woke = true, true
	s.requests <- r
}

// handleInline moves a panic to another goroutine, since the device can only be removed while this one serves.
func (q *queue) handleInline(r abi.Request, buffer []byte) (result int32) {
	defer func() {
		if cause := recover(); cause != nil {
			result = failed
			go func(stack []byte) {
				q.collapse()
				panic(fmt.Sprintf("%v\n\n%s", cause, stack))
			}(debug.Stack())
		}
	}()
	return q.handler.handle(r, buffer)
}

// work is the goroutine of one slot.
func (q *queue) work(tag uint16, requests <-chan abi.Request) {
	defer q.workers.Done()
	panicking := true
	defer func() {
		if panicking {
			q.collapse()
		}
	}()
	for r := range requests {
		q.mailbox.post(reply{tag, q.handler.handle(r, q.buffer(tag))})
	}
	panicking = false
}

// commit answers a request, unless it has been answered already.
func (q *queue) commit(r reply, buffer []byte) {
	if s := &q.slots[r.tag]; s.inBackend {
		s.inBackend = false
		q.send(abi.CommitAndFetch, r.tag, r.result, buffer)
	}
}

var errBackendStuck = errors.New("a backend call had not returned, and its request was failed")

// failUnanswered moves the slots to the spare buffer as it fails them. A stuck
// write that wakes up later must not find another request's data in its own.
func (q *queue) failUnanswered() {
	for tag, s := range q.slots {
		if s.inBackend {
			q.err = errBackendStuck
			q.commit(reply{uint16(tag), failed}, q.spareBuffer())
		}
	}
}

func (q *queue) send(op uint32, tag uint16, result int32, buffer []byte) {
	address := uint64(uintptr(unsafe.Pointer(&buffer[0])))
	uring.Command(q.ring, q.charFD, op, abi.IOCommand{Queue: q.id, Tag: tag, Result: result, Buffer: address}, uint64(tag))
}

func (q *queue) buffer(tag uint16) []byte {
	return q.buffers[int(tag)*q.bufferBytes:][:q.bufferBytes]
}

func (q *queue) spareBuffer() []byte { return q.buffer(uint16(len(q.slots))) }

// close lets go of the device at once, and of the buffers when the backend has.
func (q *queue) close() {
	if q.ring != nil {
		q.ring.Close()
	}
	_ = unix.Munmap(q.table)
	for _, s := range q.slots {
		if s.requests != nil {
			close(s.requests)
		}
	}
	release := func() {
		q.workers.Wait()
		_ = unix.Munmap(q.buffers)
		if q.mailbox != nil {
			q.mailbox.close()
		}
	}
	if backendAnsweredAll := q.openSlots == 0 && !q.abandoned.Load(); backendAnsweredAll {
		release()
	} else {
		go release()
	}
}

// abandon makes the queue fail what the backend has, and all that follows.
func (q *queue) abandon() {
	q.abandoned.Store(true)
	q.mailbox.interrupt()
}

func (q *queue) wait() error {
	<-q.done
	return q.err
}
