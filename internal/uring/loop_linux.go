package uring

import (
	"iter"
	"runtime"
)

// Loop runs work for the first count callers, as coroutines on one thread that submits and reaps in batches.
// That wakes no goroutine, but one that waits for anything other than its operation holds up all.
// Further callers may use s meanwhile. If Loop cannot have a ring of its own, it does nothing and returns false.
func (s *Shared) Loop(count int, work func(caller int)) bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ring, err := New(count)
	if err != nil {
		return false
	}
	defer ring.Close()

	resume, running := make([]func() (*submission, bool), count), count
	step := func(caller int) {
		if op, more := resume[caller](); more {
			ring.push(op)
		} else {
			s.slots[caller].yield, running = nil, running-1
		}
	}
	for caller := range resume {
		resume[caller], _ = iter.Pull(func(yield func(*submission) bool) {
			s.slots[caller].yield = yield
			work(caller)
		})
		step(caller)
	}
	// The target is kept busy with one part of the requests while the next is made.
	const parts = 4
	for batch := uintptr(max(count/parts, parts)); running > 0; {
		mustEnter(ring.WaitAlone())
		for c, ok := ring.Next(); ok; c, ok = ring.Next() {
			s.slots[c.Token].result = c.Result
			if step(int(c.Token)); ring.queued() >= batch {
				mustEnter(ring.Submit())
			}
		}
	}
	return true
}
