package disk

import "bytes"

type op uint8

const (
	opRead op = iota
	opWrite
	opZero
	opDiscard
	opFlush
)

// request is one command on its way down the layers.
type request struct {
	offsetBytes, lengthBytes int64
	// data is lengthBytes long for a read or a write, and otherwise nil.
	data          []byte
	op            op
	fua, mayUnmap bool
	// unsynced marks a change that a flush of the medium will follow.
	unsynced bool
	// Only a fault sets these: a change that no snapshot is saved from, and one that no migration hears of.
	inPlace, untracked bool
}

// layer carries out requests. It keeps no reference to their data.
type layer func(request) error

func reading(p []byte, offsetBytes int64) request {
	return request{op: opRead, offsetBytes: offsetBytes, lengthBytes: int64(len(p)), data: p}
}

func writing(p []byte, offsetBytes int64) request {
	return request{op: opWrite, offsetBytes: offsetBytes, lengthBytes: int64(len(p)), data: p}
}

func zeroing(offsetBytes, lengthBytes int64) request {
	return request{op: opZero, offsetBytes: offsetBytes, lengthBytes: lengthBytes}
}

func (r request) endBytes() int64 { return r.offsetBytes + r.lengthBytes }

func (r request) modifies() bool { return r.op != opRead && r.op != opFlush }

// slice returns the part of r between two offsets of the disk.
func (r request) slice(fromBytes, toBytes int64) request {
	if r.data != nil {
		r.data = r.data[fromBytes-r.offsetBytes : toBytes-r.offsetBytes]
	}
	r.offsetBytes, r.lengthBytes = fromBytes, toBytes-fromBytes
	return r
}

// detached returns r with its own copy of the data, to outlive the caller's buffer.
func (r request) detached() request {
	r.data = bytes.Clone(r.data)
	return r
}

// split cuts r at every multiple of unitBytes and hands each piece to l, in order.
func (r request) split(unitBytes int64, l layer) error {
	for at := r.offsetBytes; at < r.endBytes(); {
		next := min(roundDown(at, unitBytes)+unitBytes, r.endBytes())
		if err := l(r.slice(at, next)); err != nil {
			return err
		}
		at = next
	}
	return nil
}

// applyTo performs r on the stretch of p that it covers, where p starts at startBytes.
func (r request) applyTo(p []byte, startBytes int64) {
	p = p[r.offsetBytes-startBytes:][:r.lengthBytes]
	switch r.op {
	case opRead:
		copy(r.data, p)
	case opWrite:
		copy(p, r.data)
	default:
		clear(p)
	}
}

func roundDown(n, unit int64) int64 { return n - n%unit }

func roundUp(n, unit int64) int64 { return roundDown(n+unit-1, unit) }

func allZero(p []byte) bool { return bytes.Count(p, []byte{0}) == len(p) }
