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
	// stalled holds the disks whose flushes hang.
	stalled atomic.Pointer[[]*disk]

	// effects is held for reading by each request while it takes effect.
	effects sync.RWMutex
	fenced  bool
}

func powerOn(disks []*disk, socket func(index int) string) (*power, error) {
	p := &power{}
	p.stalled.Store(new([]*disk))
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

func (p *power) stall(disks []*disk) {
	p.stalled.Store(&disks)
	time.Sleep(stallTime)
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
