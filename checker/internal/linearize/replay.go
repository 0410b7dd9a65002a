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
func confirmed(start State, ops []Op, trail *placement) bool {
	type era struct {
		placement
		reads []*Op
	}
	eras, r := []era{{}}, replay{state: start}
	chosen := map[*Op]bool{}
	for p := trail; p != nil; p = p.before {
		eras = append(eras, era{placement: *p})
		if p.write.Return == Never && !chosen[p.write] {
			chosen[p.write] = true
			r.expect(p.write)
		}
	}
	slices.SortStableFunc(eras, func(a, b era) int { return cmp.Compare(a.at, b.at) })
	for i := range ops {
		op := &ops[i]
		if op.Return != Never {
			r.expect(op)
		}
		n := sort.Search(len(eras), func(n int) bool { return eras[n].at > op.Call }) - 1
		for ; op.Kind == Read && n < len(eras) && eras[n].at <= op.Return; n++ {
			state := start
			if n > 0 {
				_, state = Step(state, eras[n].write)
			}
			if legal, _ := Step(state, op); legal {
				eras[n].reads = append(eras[n].reads, op)
				break
			}
		}
	}
	for _, e := range eras {
		if e.write != nil {
			r.next(e.write)
		}
		for _, read := range e.reads {
			r.next(read)
		}
	}
	return r.complete()
}
