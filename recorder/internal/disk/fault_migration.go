package disk

// Faults of a live migration. Each leaves a change out of the destination,
// unless another change has its chunk copied after all.

// mirrorStart decides whether to track a write when it is submitted, and does
// not wait for the writes in flight when a migration begins.
func mirrorStart(in *injector, below layer) layer {
	v := in.disk.volume
	return func(r request) error {
		if r.op == opWrite && v.mirror.Load() == nil && in.due() {
			in.pause()
			r.untracked = true
		}
		return below(r)
	}
}

// mirrorRedirty clears a chunk's mark when its copy has arrived, and with it the mark of a racing write.
func mirrorRedirty(in *injector, below layer) layer {
	in.disk.volume.clearsMarkLate = in.due
	return below
}

// mirrorSwitch holds the requests only after its last pass.
func mirrorSwitch(in *injector, below layer) layer {
	in.disk.volume.switchesLate = in.due
	return below
}

// mirrorZero has a path for write-zeroes that knows nothing of the dirty bitmap.
func mirrorZero(in *injector, below layer) layer {
	return func(r request) error {
		r.untracked = r.op == opZero && in.due()
		return below(r)
	}
}

// mirrorStraddle counts the chunks to mark from a write's length alone, which
// is one too few if a short write lies across a boundary.
func mirrorStraddle(in *injector, below layer) layer {
	return func(r request) error {
		marked := in.chunkStart(r) + roundUp(r.lengthBytes, in.chunkBytes)
		if r.op != opWrite || r.endBytes() <= marked || !in.due() {
			return below(r)
		}
		tail := r.slice(marked, r.endBytes())
		tail.untracked = true
		if err := below(r.slice(r.offsetBytes, marked)); err != nil {
			return err
		}
		return below(tail)
	}
}
