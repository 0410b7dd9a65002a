package block

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// request is an operation in flight on a cell.
type request struct {
	id, value uint64
	call      int64
	// floor and durable are the cell's at the call.
	floor, durable mark
	op             formats.Op
	fua, over      bool
}

// flight is what a cell needs only while operations overlap on it, or their order is still open.
type flight struct {
	// requests are in the order of their calls. Those before head are over, and so are some after it.
	requests   []request
	head, live int
	order      linearize.Orderer
	ordering   bool
	// chargedBytes is what the scan's account holds against the flight.
	chargedBytes int64
}

func (f *flight) add() *request {
	if n := len(f.requests); n == cap(f.requests) && 2*f.live <= n {
		f.requests, f.head = slices.DeleteFunc(f.requests, func(r request) bool { return r.over }), 0
	}
	f.requests = append(f.requests, request{})
	f.live++
	return &f.requests[len(f.requests)-1]
}

// end marks a request over, and returns it. It is valid until the next add.
func (f *flight) end(id uint64) *request {
	low, high := f.head, len(f.requests)
	for f.requests[low].id != id {
		if middle := (low + high) / 2; f.requests[middle].id <= id {
			low = middle
		} else {
			high = middle
		}
	}
	r := &f.requests[low]
	r.over = true
	if f.live--; f.live == 0 {
		f.requests, f.head = f.requests[:0], 0
	}
	for f.live > 0 && f.requests[f.head].over {
		f.head++
	}
	return r
}

// oldest returns the request in flight that was called first, or nil.
func (f *flight) oldest() *request {
	if f.live == 0 {
		return nil
	}
	return &f.requests[f.head]
}

func (f *flight) copyFrom(other *flight) {
	f.requests, f.head, f.live = append(f.requests[:0], other.requests[other.head:]...), 0, other.live
	if f.ordering = other.ordering; f.ordering {
		f.order.CopyFrom(&other.order)
	}
}

func (s *shard) takeFlight() *flight {
	n := len(s.flights) - 1
	if n < 0 {
		return new(flight)
	}
	f := s.flights[n]
	s.flights = s.flights[:n]
	return f
}

func (s *shard) returnFlight(f *flight) {
	// A large one could end up idle for good on a cold cell.
	const maxRequests = 16
	if cap(f.requests) > maxRequests {
		*f = flight{chargedBytes: f.chargedBytes}
	}
	s.flights = append(s.flights, f)
}
