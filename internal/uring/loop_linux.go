package uring

import (
	"iter"
	"runtime"

	"golang.org/x/sys/unix"
)

// Loop runs the callers of a Shared as coroutines on one thread, which submits and reaps in batches.
// That wakes no goroutine, but one that waits for anything other than its operation holds up all.
// Other callers may use the Shared meanwhile.
type Loop struct {
	shared *Shared
	ring   *Ring
	tasks  []task
	// running counts the tasks that have work, and busiest is the most that there have been.
	running, busiest int
	// watching says that a poll is in flight.
	watching bool
}

// task is a coroutine that does one piece of work after another. It yields each operation, and nil after the work.
type task struct {
	work   func()
	resume func() (*submission, bool)
	stop   func()
}

// NewLoop locks the goroutine to its thread until Close. No other goroutine may use the Loop.
func (s *Shared) NewLoop() (*Loop, error) {
	runtime.LockOSThread()
	ring, err := New(len(s.slots) + 1)
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return &Loop{shared: s, ring: ring, tasks: make([]task, len(s.slots))}, nil
}

// Go runs work up to its first operation, which it must make as this caller. The caller must have no other work.
func (l *Loop) Go(caller int, work func()) {
	t, me := &l.tasks[caller], &l.shared.slots[caller]
	if t.resume == nil {
		t.resume, t.stop = iter.Pull(func(yield func(*submission) bool) {
			for more := true; more; more = yield(nil) {
				me.yield = yield
				t.work()
				me.yield = nil
			}
		})
	}
	l.running++
	t.work, l.busiest = work, max(l.busiest, l.running)
	l.step(caller)
}

func (l *Loop) step(caller int) {
	op, _ := l.tasks[caller].resume()
	if op == nil {
		l.running--
		return
	}
	// The target is kept busy with one half of the requests while the other is made.
	if l.ring.push(op); l.ring.queued() >= uintptr(l.busiest/2) {
		mustEnter(l.ring.Submit())
	}
}

// turn waits for a completion, and resumes all whose operations are done.
func (l *Loop) turn() {
	mustEnter(l.ring.WaitAlone())
	for c, ok := l.ring.Next(); ok; c, ok = l.ring.Next() {
		if int(c.Token) == len(l.tasks) {
			l.watching = false
			continue
		}
		l.shared.slots[c.Token].result = c.Result
		l.step(int(c.Token))
	}
}

// UntilReadable runs the work until a read of fd would not block. It calls batchDone before it waits or returns.
func (l *Loop) UntilReadable(fd int, batchDone func()) {
	l.watching = true
	l.ring.push(&submission{opcode: opPollAdd, fd: int32(fd), opFlags: unix.POLLIN, token: uint64(len(l.tasks))})
	for batchDone(); l.watching; batchDone() {
		l.turn()
	}
}

// Close runs the work to its end.
func (l *Loop) Close() {
	for l.running > 0 {
		l.turn()
	}
	for _, t := range l.tasks {
		if t.stop != nil {
			t.stop()
		}
	}
	l.ring.Close()
	runtime.UnlockOSThread()
}
