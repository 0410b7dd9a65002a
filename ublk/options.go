package ublk

import (
	"cmp"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"unsafe"

	"github.com/stampede/stampede/ublk/internal/abi"
)

// Options shape a device. Only SizeBytes is required.
type Options struct {
	// SizeBytes is a multiple of SectorBytes.
	SizeBytes int64
	// SectorBytes is a power of two from 512, the default, to the page size.
	SectorBytes int
	// MaxIOBytes is the size at which the kernel splits reads and writes: a
	// multiple of the page size, up to 32 MiB. The default is 512 KiB.
	MaxIOBytes int
	// Queues defaults to 4, or with Inline to half the processors if that is fewer. The kernel allows one for each processor at most.
	Queues int
	// Depth bounds the requests in flight on each queue. The default is 128.
	Depth int
	// Inline calls ReadAt and WriteAt on the queue's own thread, which saves two
	// thread switches a request. Only as many calls as there are Queues then
	// overlap, and one that waits holds up its queue. It suits a backend in
	// memory or in the page cache.
	Inline bool
}

// maxRangeBytes bounds one discard or write-zeroes.
const maxRangeBytes = 1 << 30

// resolved fills in the defaults and checks the result.
func (o Options) resolved() (Options, error) {
	o.SectorBytes = cmp.Or(o.SectorBytes, 512)
	o.MaxIOBytes = cmp.Or(o.MaxIOBytes, 512<<10)
	if o.Inline {
		// Such a queue keeps a processor busy, and its clients need some too.
		o.Queues = cmp.Or(o.Queues, min(max(runtime.NumCPU()/2, 1), 4))
	}
	o.Queues = cmp.Or(o.Queues, 4)
	// Linux 6.12 notices a killed server through the queue's idle slots. With
	// all of them busy, callers hang for 30 s instead, so have plenty.
	o.Depth = cmp.Or(o.Depth, 128)
	pageBytes := os.Getpagesize()
	switch {
	case o.SectorBytes < 512 || o.SectorBytes > pageBytes || bits.OnesCount(uint(o.SectorBytes)) != 1:
		return o, fmt.Errorf("SectorBytes is %d: use a power of two from 512 to %d", o.SectorBytes, pageBytes)
	case o.SizeBytes <= 0 || o.SizeBytes%int64(o.SectorBytes) != 0:
		return o, fmt.Errorf("SizeBytes is %d: use a positive multiple of %d", o.SizeBytes, o.SectorBytes)
	case o.MaxIOBytes < 0 || o.MaxIOBytes > abi.MaxIOBytes || o.MaxIOBytes%pageBytes != 0:
		return o, fmt.Errorf("MaxIOBytes is %d: use a multiple of %d up to %d", o.MaxIOBytes, pageBytes, abi.MaxIOBytes)
	case o.Queues < 0 || o.Queues > abi.MaxQueues:
		return o, fmt.Errorf("the number of Queues is %d: use 1 to %d", o.Queues, abi.MaxQueues)
	case o.Depth < 0 || o.Depth > abi.MaxDepth:
		return o, fmt.Errorf("the Depth is %d: use 1 to %d", o.Depth, abi.MaxDepth)
	}
	return o, nil
}

// params describes the device to the kernel.
func (o Options) params(h handler) abi.Params {
	shift := uint8(bits.TrailingZeros(uint(o.SectorBytes)))
	p := abi.Params{
		LengthBytes:   uint32(unsafe.Sizeof(abi.Params{})),
		Types:         abi.ParamsBasic,
		LogicalShift:  shift,
		PhysicalShift: shift,
		OptimalShift:  shift,
		MinimumShift:  shift,
		MaxSectors:    uint32(o.MaxIOBytes >> abi.SectorShift),
		DeviceSectors: uint64(o.SizeBytes >> abi.SectorShift),
	}
	if h.flusher != nil {
		p.Attrs |= abi.AttrVolatileCache
		if h.fuaWriter != nil {
			p.Attrs |= abi.AttrFUA
		}
	}
	if h.discarder != nil {
		p.MaxDiscardSectors = maxRangeBytes >> abi.SectorShift
	}
	if h.zeroer != nil {
		p.MaxWriteZeroesSectors = maxRangeBytes >> abi.SectorShift
	}
	if h.discarder != nil || h.zeroer != nil {
		p.Types |= abi.ParamsDiscard
		p.DiscardGranularityBytes = uint32(o.SectorBytes)
		p.MaxDiscardSegments = 1
	}
	return p
}
