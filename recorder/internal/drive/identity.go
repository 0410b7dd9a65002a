package drive

import (
	"errors"
	"math/bits"
	"sync/atomic"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// landmarks are blocks that the run has written, some of every age, each plus one.
type landmarks [64][8]atomic.Int64

func (l *landmarks) add(stamp uint64, block int64) {
	l[bits.Len64(stamp>>1)][stamp%8].Store(block + 1)
}

// checkSameDisk refuses a reopened block device unless its identity or its content shows
// that it is still the run's. Another disk may have taken the name of one that was away.
func (e *Engine) checkSameDisk(was device.Disk, path volume.Path) error {
	now := path.Info().Disk
	if !now.IsBlock || now.Same(was) || e.config.Service.Vouches(was.Name+now.Name != "") {
		return nil
	}
	for age := range e.landmarks {
		for i := range e.landmarks[age] {
			if block := e.landmarks[age][i].Load() - 1; block >= 0 && e.showsStamp(path, Span{block, 1}, 1) {
				return nil
			}
		}
	}
	return device.Unusable(errors.New("it seems to be another device, so it was left unwritten: nothing shows that it is the same disk, and it holds " +
		"none of the run's data; name the target by its path under /dev/disk/by-id"))
}
