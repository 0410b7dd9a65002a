package register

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
