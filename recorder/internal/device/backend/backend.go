// Package backend makes a Go backend of this process a device.Device.
package backend

import (
	"errors"
	"io"
	"runtime"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/ublk"
)

// inProcess is a Go backend as a device. An interface that it lacks is nil.
type inProcess struct {
	backend   ublk.Backend
	zeroer    ublk.Zeroer
	discarder ublk.Discarder
	flusher   ublk.Flusher
	fuaWriter ublk.FUAWriter
	info      device.Info
}

// New returns a device that offers the commands whose interfaces b implements.
func New(b ublk.Backend, sizeBytes, sectorBytes int64) device.Device {
	d := &inProcess{backend: b, info: device.Info{SizeBytes: sizeBytes, SectorBytes: sectorBytes, MaxIOBytes: device.MaxIOBytes}}
	var ok bool
	if d.zeroer, ok = b.(ublk.Zeroer); ok {
		d.info.MaxZeroBytes = sizeBytes
	}
	if d.discarder, ok = b.(ublk.Discarder); ok {
		d.info.MaxDiscardBytes = sizeBytes
	}
	if d.flusher, ok = b.(ublk.Flusher); ok {
		d.info.WriteCache, d.info.Flush = true, true
		d.fuaWriter, d.info.FUA = b.(ublk.FUAWriter)
	}
	return d
}

func (d *inProcess) Info() device.Info { return d.info }

func (d *inProcess) Close() error { return nil }

func (d *inProcess) Do(_ int, r device.Request) error {
	// This stands for a device's queue. Without it a worker would keep its
	// processor for thousands of requests, and hardly any would overlap.
	runtime.Gosched()
	var n int
	var err error
	switch {
	case r.Op == formats.Flush:
		return d.flusher.Flush()
	case r.Op == formats.Zero:
		return d.zeroer.WriteZeroes(r.OffsetBytes, r.LengthBytes, !r.NoUnmap)
	case r.Op == formats.Discard:
		return d.discarder.Discard(r.OffsetBytes, r.LengthBytes)
	case r.Op == formats.Read:
		// An io.ReaderAt may give io.EOF with the last bytes.
		if n, err = d.backend.ReadAt(r.Data, r.OffsetBytes); n == len(r.Data) && errors.Is(err, io.EOF) {
			return nil
		}
	case r.FUA:
		n, err = d.fuaWriter.WriteAtFUA(r.Data, r.OffsetBytes)
	default:
		n, err = d.backend.WriteAt(r.Data, r.OffsetBytes)
	}
	return r.Transferred(n, err)
}
