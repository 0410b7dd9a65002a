package fusefs

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

const (
	// holdFenced is how long a call waits for its caller to be killed. It must get a reply in the end, or the caller cannot die.
	holdFenced = 30 * time.Millisecond
	// An Ending lasts for endingTime from the first sync that it meets, and waits for that up to endingWait.
	endingTime = 15 * time.Millisecond
	endingWait = 40 * time.Millisecond
)

type ending struct {
	faultlog.Ending
	syncs atomic.Int64
	// met is closed at the first sync that does not pass, and over at the fence.
	met, over chan struct{}
}

type power int

// The zero power is on.
const (
	// powerFenced is the time in which the server dies.
	powerFenced power = 1 + iota
	powerOff
)

// gate lets calls reach the files while there is power.
type gate struct {
	// calls is held for reading by each call that is at work.
	calls  sync.RWMutex
	power  power
	ending atomic.Pointer[ending]
}

// pass runs a call, unless the power has reached limit.
func (g *gate) pass(limit power, cancel <-chan struct{}, call func() error) error {
	g.calls.RLock()
	now := g.power
	if now < limit {
		defer g.calls.RUnlock()
		return call()
	}
	g.calls.RUnlock()
	if now == powerFenced {
		select {
		case <-cancel:
		case <-time.After(holdFenced):
		}
	}
	return unix.EIO
}

func (g *gate) set(p power) {
	g.calls.Lock()
	defer g.calls.Unlock()
	g.power = max(g.power, p)
	if e := g.ending.Swap(nil); e != nil {
		close(e.over)
	}
}

// BeginEnding begins an Ending, which lasts until the fence, and returns when that is due.
func (g *gate) BeginEnding(how faultlog.Ending) {
	e := &ending{Ending: how, met: make(chan struct{}), over: make(chan struct{})}
	if !how.Stall && !how.Fail || !g.ending.CompareAndSwap(nil, e) {
		return
	}
	select {
	case <-e.met:
		time.Sleep(endingTime)
	case <-time.After(endingWait):
	}
}

// Fence returns when no call is at work, and none will succeed any more.
func (g *gate) Fence() { g.set(powerFenced) }

// admitSync holds a sync that an Ending stalls, and reports false for one that it fails.
func (fs *FS) admitSync(inode volatile.Inode, d inject.Decision) bool {
	e := fs.ending.Load()
	if e == nil || e.PassSmall && fs.folder.OthersHaveMore(inode) {
		return true
	}
	switch n := e.syncs.Add(1) - e.PassSyncs; {
	case n <= 0:
		return true
	case n == 1:
		close(e.met)
	}
	if e.Fail && fs.injector.FailAtCut(d) {
		return false
	}
	<-e.over
	return true
}
