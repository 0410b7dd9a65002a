package disk

import "github.com/stampede/stampede/ublk"

// Backend returns the disk's I/O interface. It is always a ublk.Zeroer and a
// ublk.Discarder. It is a ublk.Flusher and a ublk.FUAWriter exactly when the
// write cache is on, which is how a server knows to advertise one.
func (d *Disk) Backend() ublk.Backend {
	if d.cache != nil {
		return writeBack{writeThrough{d}}
	}
	return writeThrough{d}
}

type writeThrough struct{ disk *Disk }

func (b writeThrough) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return b.transfer(reading(p, offsetBytes))
}

func (b writeThrough) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return b.transfer(writing(p, offsetBytes))
}

func (b writeThrough) WriteZeroes(offsetBytes, lengthBytes int64, mayUnmap bool) error {
	r := zeroing(offsetBytes, lengthBytes)
	r.mayUnmap = mayUnmap
	return b.disk.do(r)
}

func (b writeThrough) Discard(offsetBytes, lengthBytes int64) error {
	return b.disk.do(request{op: opDiscard, offsetBytes: offsetBytes, lengthBytes: lengthBytes, mayUnmap: true})
}

func (b writeThrough) transfer(r request) (int, error) {
	if err := b.disk.do(r); err != nil {
		return 0, err
	}
	return len(r.data), nil
}

type writeBack struct{ writeThrough }

func (b writeBack) Flush() error { return b.disk.do(request{op: opFlush}) }

func (b writeBack) WriteAtFUA(p []byte, offsetBytes int64) (int, error) {
	r := writing(p, offsetBytes)
	r.fua = true
	return b.transfer(r)
}
