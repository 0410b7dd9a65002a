package contract

import (
	"slices"
	"unsafe"

	"github.com/stampede/stampede/formats"
)

// Request is an operation in flight on a Block.
type Request struct {
	ID, Value uint64
	Call      int64
	// Floor and Durable are the block's at the call.
	Floor, Durable Mark
	Op             formats.Op
	fua, over      bool
	// raced says that it is a write that race counts.
	raced bool
}

// Requests are those in flight on one Block.
type Requests struct {
	// list is in the order of the calls. Those before head are over, and so are some after it.
	list       []Request
	head, live int
}

func (q *Requests) add() *Request {
	n := len(q.list)
	if n == cap(q.list) && 2*q.live <= n {
		q.list, q.head = slices.DeleteFunc(q.list, func(r Request) bool { return r.over }), 0
	}
	q.list = append(q.list, Request{})
	q.live++
	return &q.list[len(q.list)-1]
}

// end marks a request over, and returns it. It is valid until the next add.
func (q *Requests) end(id uint64) *Request {
	low, high := q.head, len(q.list)
	for q.list[low].ID != id {
		if middle := (low + high) / 2; q.list[middle].ID <= id {
			low = middle
		} else {
			high = middle
		}
	}
	r := &q.list[low]
	r.over = true
	if q.live--; q.live == 0 {
		q.list, q.head = q.list[:0], 0
	}
	for q.live > 0 && q.list[q.head].over {
		q.head++
	}
	return r
}

// Oldest returns the request that was called first, or nil if there is none.
func (q *Requests) Oldest() *Request {
	if q.live == 0 {
		return nil
	}
	return &q.list[q.head]
}

// All yields each request.
func (q *Requests) All(yield func(*Request) bool) {
	for i := range q.list {
		if r := &q.list[i]; !r.over && !yield(r) {
			return
		}
	}
}

// CopyFrom makes q an independent copy of other.
func (q *Requests) CopyFrom(other *Requests) {
	q.list, q.head, q.live = append(q.list[:0], other.list[other.head:]...), 0, other.live
}

// HeldBytes is the memory behind q.
func (q *Requests) HeldBytes() int64 { return int64(cap(q.list)) * int64(unsafe.Sizeof(Request{})) }
