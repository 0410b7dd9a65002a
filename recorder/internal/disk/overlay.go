package disk

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"
)

// overlay holds some pages itself, and reads the others from the layer behind
// it, which it never changes. It serves as the disk over its base image, as a
// snapshot over the disk, and as a migration's destination over its source.
type overlay struct {
	medium
	behind  layer
	stripes [stripes]struct {
		sync.Mutex
		held map[int64]pageMask // by the segment's offset
	}
}

// pageMask has a bit for each page of a segment.
type pageMask uint16

func newOverlay(own medium, behind layer) *overlay {
	o := &overlay{medium: own, behind: behind}
	for i := range o.stripes {
		o.stripes[i].held = map[int64]pageMask{}
	}
	return o
}

// pagesOf gives the pages that a request within one segment touches.
func pagesOf(r request) pageMask {
	first, end := r.offsetBytes/pageBytes, roundUp(r.endBytes(), pageBytes)/pageBytes
	return (1<<(end-first) - 1) << (first % (segmentBytes / pageBytes))
}

// runs calls f with each run of pages in the segment that starts at startBytes.
func (m pageMask) runs(startBytes int64, f func(fromBytes, toBytes int64) error) error {
	for m != 0 {
		first := bits.TrailingZeros16(uint16(m))
		end := first + bits.TrailingZeros16(^uint16(m>>first))
		if err := f(startBytes+int64(first)*pageBytes, startBytes+int64(end)*pageBytes); err != nil {
			return err
		}
		m = m >> end << end
	}
	return nil
}

// bySegment gives f each piece of r within one segment, and the pages held there. It returns those held afterwards.
func (o *overlay) bySegment(r request, f func(piece request, startBytes int64, held pageMask) (pageMask, error)) error {
	return r.split(segmentBytes, func(r request) error {
		start := roundDown(r.offsetBytes, segmentBytes)
		stripe := &o.stripes[start/segmentBytes%stripes]
		stripe.Lock()
		defer stripe.Unlock()
		before := stripe.held[start]
		after, err := f(r, start, before)
		if err == nil && after != before {
			stripe.held[start] = after
		}
		return err
	})
}

func (o *overlay) do(r request) error {
	return o.bySegment(r, func(r request, start int64, held pageMask) (pageMask, error) {
		pages := pagesOf(r)
		if r.op == opRead {
			from := func(l layer) func(int64, int64) error {
				return func(from, to int64) error { return l(r.slice(max(from, r.offsetBytes), min(to, r.endBytes()))) }
			}
			return held, errors.Join((pages&held).runs(start, from(o.medium.do)), (pages&^held).runs(start, from(o.behind)))
		}
		var whole pageMask
		if from, to := roundUp(r.offsetBytes, pageBytes), roundDown(r.endBytes(), pageBytes); from < to {
			whole = pagesOf(zeroing(from, to-from))
		}
		if err := (pages &^ whole &^ held).runs(start, o.fetch); err != nil {
			return held, err
		}
		return held | pages, o.medium.do(r)
	})
}

// preserve takes a copy of the pages that r is about to change behind the overlay.
func (o *overlay) preserve(r request) error {
	return o.bySegment(r, func(r request, start int64, held pageMask) (pageMask, error) {
		return held | pagesOf(r), (pagesOf(r) &^ held).runs(start, o.fetch)
	})
}

var segmentBuffers = sync.Pool{New: func() any { return new([segmentBytes]byte) }}

func (o *overlay) fetch(fromBytes, toBytes int64) error {
	buffer := segmentBuffers.Get().(*[segmentBytes]byte)
	defer segmentBuffers.Put(buffer)
	p := buffer[:toBytes-fromBytes]
	if err := o.behind(reading(p, fromBytes)); err != nil {
		return err
	}
	return writing(p, fromBytes).split(pageBytes, func(r request) error {
		if allZero(r.data) {
			r = zeroing(r.offsetBytes, r.lengthBytes)
		}
		return o.medium.do(r)
	})
}

// release lets the pages of a range show what is behind them again.
func (o *overlay) release(offsetBytes, lengthBytes int64) {
	_ = o.bySegment(zeroing(offsetBytes, lengthBytes), func(r request, _ int64, held pageMask) (pageMask, error) {
		return held &^ pagesOf(r), nil // so there is no error
	})
}

// copyTo writes the pages that the overlay holds to l.
func (o *overlay) copyTo(l layer) error {
	buffer := make([]byte, segmentBytes)
	for i := range o.stripes {
		stripe := &o.stripes[i]
		stripe.Lock()
		var err error
		for start, held := range stripe.held {
			err = errors.Join(err, held.runs(start, func(from, to int64) error {
				if err := o.medium.do(reading(buffer[:to-from], from)); err != nil {
					return err
				}
				return l(writing(buffer[:to-from], from))
			}))
		}
		stripe.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// baseLayer reads a base image, which is zeros past its end.
func baseLayer(base io.ReaderAt, sizeBytes int64) layer {
	return func(r request) error {
		inside := min(max(sizeBytes-r.offsetBytes, 0), r.lengthBytes)
		clear(r.data[inside:])
		if inside == 0 {
			return nil
		}
		if n, err := base.ReadAt(r.data[:inside], r.offsetBytes); int64(n) < inside {
			return fmt.Errorf("read the base image at offset %d: %w", r.offsetBytes, err)
		}
		return nil
	}
}
