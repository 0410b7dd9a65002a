package guestdisk

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/device/nbd"
)

// stallTime lets an emulated guest take a few steps past a flush that it should have waited for.
const stallTime = 60 * time.Millisecond

var errPowerOff = errors.New("the power is off")

// power is the time from one boot to its cut. Its connections and requests end with it.
type power struct {
	// on is done when the power is off.
	on      context.Context
	cut     context.CancelFunc
	servers errgroup.Group
	// ending is nil until flushes begin to hang, and flushes counts those that it has met.
	ending  atomic.Pointer[faultlog.Ending]
	flushes atomic.Int64

	// effects is held for reading by each request while it takes effect.
	effects sync.RWMutex
	fenced  bool
}

func powerOn(disks []*disk, socket func(index int) string) (*power, error) {
	p := &power{}
	p.on, p.cut = context.WithCancel(context.Background())
	for i, d := range disks {
		l, err := net.Listen("unix", socket(i))
		if err != nil {
			return p, fmt.Errorf("serve the guest's disks: %w; a shorter TMPDIR may help", err)
		}
		p.servers.Go(func() error {
			return nbd.Serve(p.on, l, nbd.Export{Backend: backend{d, p}, SizeBytes: d.sizeBytes, SectorBytes: d.sectorBytes})
		})
	}
	return p, nil
}

// beginEnding has flushes hang, also where a folder's would fail.
func (p *power) beginEnding(e faultlog.Ending) {
	if e.Stall || e.Fail {
		p.ending.Store(&e)
		time.Sleep(stallTime)
	}
}

func (p *power) stallsFlush(d *disk) bool {
	e := p.ending.Load()
	if e == nil || e.PassSmall && d.cache.OthersHaveMore(d.inode) {
		return false
	}
	return p.flushes.Add(1) > e.PassSyncs
}

// fence returns when no request is taking effect, and none will any more.
func (p *power) fence() {
	p.effects.Lock()
	defer p.effects.Unlock()
	p.fenced = true
}

// off returns when every request has ended.
func (p *power) off() error {
	p.fence()
	p.cut()
	return p.servers.Wait()
}

// apply lets a request take effect, unless it is fenced.
func (p *power) apply(effect func() error) error {
	p.effects.RLock()
	if p.fenced {
		p.effects.RUnlock()
		return p.hang()
	}
	defer p.effects.RUnlock()
	return effect()
}

// hang outlasts the guest. An error in its place would test the kernel's handling of one in a run that has none.
func (p *power) hang() error {
	<-p.on.Done()
	return errPowerOff
}

func (p *power) wait(d time.Duration) {
	if d == 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-p.on.Done():
	}
}
