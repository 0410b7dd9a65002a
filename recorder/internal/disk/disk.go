// Package disk is the built-in disk: sparse, concurrent, and faulty on request.
//
// Without a fault, each aligned 4 KiB is an atomic register, and so is each
// sector in it. A longer request takes effect piece by piece. Discarded ranges
// read as zeros.
//
// A request passes down a stack of layers: the fault, the volume with its
// snapshots and migration, the volatile write cache if there is one, and the
// medium, which is memory or a file, perhaps over a base image. A crash takes
// only from the cache. The fault model is stated in fault.go.
package disk

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	minSectorBytes = 512
	pageBytes      = 4096
	// maxSizeBytes leaves room to round any offset up without overflow.
	maxSizeBytes = 1 << 60
)

// errPowerOff answers the requests that a crash cuts off, and all that follow
// until the recovery.
var errPowerOff = fmt.Errorf("the disk has crashed: %w", syscall.EIO)

// Config describes a disk.
type Config struct {
	SizeBytes int64
	// SectorBytes is the unit that a crash keeps or loses: 512 (the default) to 4096.
	SectorBytes int64
	// Seed drives the fault and the choice of what a crash keeps.
	Seed uint64
	// WriteCache makes writes volatile until a flush. A durability fault implies it.
	WriteCache bool
	Fault      Fault
	// Path names a file to use as the medium, in place of memory. Killing the
	// process then loses the cache, and New on the same file is the recovery.
	Path string
	// Base is what the disk holds at first, and is only read. Past BaseBytes the disk holds zeros.
	Base      io.ReaderAt
	BaseBytes int64
}

// Disk is one built-in disk. Its methods are safe for concurrent use.
type Disk struct {
	// The disk had sizeBytes at first, and has grownBytes more.
	sizeBytes   int64
	grownBytes  atomic.Int64
	sectorBytes int64
	medium      medium
	cache       *cache // nil without a write cache
	volume      *volume
	top         layer
	base        layer
	baseBytes   int64
	injector    *injector

	// gate is held for reading by each request, so that a crash or an action can wait them out.
	gate sync.RWMutex
	// life is even while the disk is up. Each crash and each recovery adds one.
	life atomic.Uint64

	control sync.Mutex // orders crashes, actions and Close, and guards what follows
	random  *rand.Rand
	closed  bool
}

// New returns a disk that is up. Unless its file or its base holds data, it reads as zeros.
func New(c Config) (*Disk, error) {
	if c.SectorBytes == 0 {
		c.SectorBytes = minSectorBytes
	}
	if c.SectorBytes < minSectorBytes || pageBytes%c.SectorBytes != 0 {
		return nil, fmt.Errorf("the built-in disk cannot have sectors of %d bytes: use 512, 1024, 2048 or 4096", c.SectorBytes)
	}
	if c.SizeBytes <= 0 || c.SizeBytes > maxSizeBytes || c.SizeBytes%c.SectorBytes != 0 {
		return nil, fmt.Errorf("the built-in disk cannot hold %d bytes: use a positive multiple of %d, up to 1 EiB", c.SizeBytes, c.SectorBytes)
	}
	if c.Base != nil && c.Path != "" {
		return nil, errors.New("the built-in disk cannot have both a base and a file, since it keeps in memory which parts it has fetched")
	}
	m, err := openMedium(c.Path)
	if err != nil {
		return nil, err
	}
	var baseBytes int64
	if c.Base != nil {
		baseBytes = min(c.BaseBytes, c.SizeBytes)
	}
	base := baseLayer(c.Base, baseBytes)
	if baseBytes > 0 {
		m = newOverlay(m, base)
	}
	d := &Disk{
		base:        base,
		baseBytes:   baseBytes,
		sizeBytes:   c.SizeBytes,
		sectorBytes: c.SectorBytes,
		medium:      m,
		random:      rand.New(rand.NewPCG(c.Seed, 0)),
	}
	d.top = d.powered
	if c.WriteCache || c.Fault.Durability() {
		d.cache = newCache(d.powered)
		d.top = d.cache.do
	}
	d.volume = newVolume(d.top)
	d.top = d.volume.do
	d.injector = &injector{Fault: c.Fault, disk: d, seed: c.Seed, onMigrated: func() error { return nil }}
	if c.Fault.model != nil {
		d.top = c.Fault.model.wrap(d.injector, d.top)
	}
	if err := d.injector.recover(); err != nil {
		return nil, errors.Join(err, m.close())
	}
	return d, nil
}

// SizeBytes is the disk's present size.
func (d *Disk) SizeBytes() int64 { return d.sizeBytes + d.grownBytes.Load() }

// Fired counts the times that the fault has struck.
func (d *Disk) Fired() int64 { return d.injector.fired.Load() }

// Crash cuts the power. What was durable stays, and so does a random part of
// the cache, each sector by itself. Requests in flight fail, none takes effect
// after Crash returns, and new ones fail until Recover.
func (d *Disk) Crash() error {
	d.control.Lock()
	defer d.control.Unlock()
	if !d.powerOff() || d.cache == nil {
		return nil
	}
	return d.cache.crash(d.medium.do, d.sectorBytes, d.random)
}

// Recover brings a crashed disk back.
func (d *Disk) Recover() error {
	d.control.Lock()
	defer d.control.Unlock()
	if d.closed {
		return errors.New("the built-in disk is closed")
	}
	if d.up() {
		return nil
	}
	if err := d.injector.recover(); err != nil {
		return err
	}
	d.life.Add(1)
	return nil
}

// Close shuts the disk down in good order: a file receives what the cache held.
// It may be called twice, and while requests are in flight.
func (d *Disk) Close() error {
	d.control.Lock()
	defer d.control.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	var err error
	if d.powerOff() && d.cache != nil {
		err = d.cache.drain(d.medium.do)
	}
	return errors.Join(err, d.medium.close())
}

func (d *Disk) up() bool { return d.life.Load()%2 == 0 }

// powerOff waits until nothing is in flight, and reports whether the disk was up.
func (d *Disk) powerOff() bool {
	if !d.up() {
		return false
	}
	d.life.Add(1)
	d.gate.Lock()
	defer d.gate.Unlock()
	return true
}

// powered is the medium as requests see it. It stops at the instant of a
// crash, which can therefore leave a flush half done.
func (d *Disk) powered(r request) error {
	if !d.up() {
		return errPowerOff
	}
	return d.medium.do(r)
}

// drained runs f while no request is in flight.
func (d *Disk) drained(f func() error) error {
	d.gate.Lock()
	defer d.gate.Unlock()
	if !d.up() {
		return errPowerOff
	}
	return f()
}

func (d *Disk) do(r request) error { return d.send(d.top, r) }

func (d *Disk) send(l layer, r request) error {
	if r.offsetBytes < 0 || r.lengthBytes < 0 || r.lengthBytes > d.SizeBytes()-r.offsetBytes ||
		r.offsetBytes%minSectorBytes != 0 || r.lengthBytes%minSectorBytes != 0 {
		return fmt.Errorf("%d bytes at offset %d are not whole sectors within a disk of %d bytes: %w",
			r.lengthBytes, r.offsetBytes, d.SizeBytes(), syscall.EINVAL)
	}
	return d.during(d.life.Load(), l, r)
}

// during runs a request, provided that the given life lasts from its start to its end.
func (d *Disk) during(life uint64, l layer, r request) error {
	d.gate.RLock()
	defer d.gate.RUnlock()
	if life%2 != 0 || d.life.Load() != life {
		return errPowerOff
	}
	err := l(r)
	if d.life.Load() != life {
		return errPowerOff
	}
	return err
}

// after runs background work of a fault later, unless a crash comes first.
func (d *Disk) after(delay time.Duration, l layer, r request) {
	life := d.life.Load()
	time.AfterFunc(delay, func() {
		_ = d.during(life, l, r) // nobody is waiting for the answer
	})
}
