package linearize

import (
	"cmp"
	"slices"
	"sort"
)

// replay checks an order without trusting how it was found: every operation
// once, none after one that was called after it returned, each legal by Step.
type replay struct {
	state      State
	latestCall int64
	// owed sums a hash of the operations that came in, less those that were replayed.
	owed   uint64
	broken bool
}

func fingerprint(op *Op) uint64 {
	h := (uint64(op.Call) ^ op.Value<<32) * 0x9e3779b97f4a7c15
	return h ^ h>>29 | 1
}

func (r *replay) expect(op *Op) { r.owed += fingerprint(op) }

// excuse accounts for a read that the order leaves out, and that is reported instead.
func (r *replay) excuse(op *Op) { r.owed -= fingerprint(op) }

func (r *replay) next(op *Op) {
	legal, state := Step(r.state, op)
	r.broken = r.broken || !legal || op.Return < r.latestCall
	r.state, r.latestCall = state, max(r.latestCall, op.Call)
	r.owed -= fingerprint(op)
}

func (r *replay) complete() bool { return !r.broken && r.owed == 0 }

// placement is a write with the time at which it takes effect, after a list of those chosen before it.
type placement struct {
	write  *Op
	at     int64
	before *placement
}

// confirmed completes an order of writes with the reads, and replays it. Of the
// writes at one time, the first to be chosen is last: the others hide before it.
func confirmed(h History, trail *placement) bool {
	var writes []*placement
	r, chosen := replay{state: h.Start}, map[*Op]bool{}
	for p := trail; p != nil; p = p.before {
		writes = append(writes, p)
		if p.write.Return == Never && !chosen[p.write] {
			chosen[p.write] = true
			r.expect(p.write)
		}
	}
	slices.SortStableFunc(writes, func(a, b *placement) int { return cmp.Compare(a.at, b.at) })
	// reads[n] is the first read to follow n writes, and next chains the others. Both count from 1.
	reads, next := make([]int32, len(writes)+1), make([]int32, len(h.Ops))
	for i := range slices.Backward(h.Ops) {
		op := &h.Ops[i]
		if op.Return != Never {
			r.expect(op)
		}
		if op.Kind != Read {
			continue
		}
		n := sort.Search(len(writes), func(n int) bool { return writes[n].at > op.Call })
		for ; n == 0 || n <= len(writes) && writes[n-1].at <= op.Return; n++ {
			state := h.Start
			if n > 0 {
				_, state = Step(state, writes[n-1].write)
			}
			if legal, _ := Step(state, op); legal {
				next[i], reads[n] = reads[n], int32(i+1)
				break
			}
		}
	}
	for n, read := range reads {
		if n > 0 {
			r.next(writes[n-1].write)
		}
		for ; read != 0; read = next[read-1] {
			r.next(&h.Ops[read-1])
		}
	}
	return r.complete()
}
