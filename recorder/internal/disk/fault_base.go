package disk

// Faults of a server that fetches its base image a chunk at a time, when a request first needs it.

// storeBase puts the base's chunk at fromBytes into the disk's chunk at toBytes.
func (in *injector) storeBase(below layer, fromBytes, toBytes int64) error {
	data := make([]byte, in.chunkBytes)
	if err := in.disk.base(reading(data, fromBytes)); err != nil {
		return err
	}
	if allZero(data) {
		return below(zeroing(toBytes, in.chunkBytes))
	}
	return below(writing(data, toBytes))
}

// fetching returns a layer that calls fetch for the first request to each chunk
// of the base. Others for that chunk wait, unless fetch lets go of the lock.
func (in *injector) fetching(a *allocation, below layer, fetch func(first request, startBytes int64) error) layer {
	return in.byChunk(below, func(r request) error {
		start := in.chunkStart(r)
		if start >= in.disk.baseBytes {
			return below(r)
		}
		a.Lock()
		defer a.Unlock()
		cold := !a.warm[start]
		a.warm[start] = true
		// A change of the whole chunk needs nothing of the base.
		if cold && (r.op == opRead || r.lengthBytes < in.chunkBytes) {
			if err := fetch(r, start); err != nil {
				return err
			}
		}
		return below(r)
	})
}

// fetchShort takes a download that broke off in its last eighth for a whole one.
func fetchShort(in *injector, below layer) layer {
	return in.fetching(newAllocation(), below, func(_ request, start int64) error {
		if !in.due() {
			return nil
		}
		arrived := roundDown(in.chunkBytes/8*7, minSectorBytes)
		return in.fireIfChanged(below, start, func() error { return below(zeroing(start+arrived, in.chunkBytes-arrived)) })
	})
}

// fetchReady marks a chunk as present when its fetch begins. Until that ends, reads find the empty space.
func fetchReady(in *injector, below layer) layer {
	a := newAllocation()
	pending := map[int64]bool{}
	early := func(r request) error {
		start := in.chunkStart(r)
		if err := below(r); err != nil || !pending[start] {
			return err
		}
		if r.modifies() {
			// A change waits for the fetch, as it should.
			delete(pending, start)
		} else if !allZero(r.data) {
			in.fire()
			clear(r.data)
		}
		return nil
	}
	serve := func(r request) error {
		if r.op == opFlush || in.chunkStart(r) >= in.disk.baseBytes {
			return below(r)
		}
		return early(r)
	}
	return in.fetching(a, serve, func(_ request, start int64) error {
		if in.due() {
			pending[start] = true
			a.Unlock()
			in.pause()
			a.Lock()
			delete(pending, start)
		}
		return nil
	})
}

// fetchMixup matches replies to fetches by their order. Of two that are under way at once, the first gets the other's chunk.
func fetchMixup(in *injector, below layer) layer {
	a := newAllocation()
	const none = -1
	waiting := int64(none)
	return in.fetching(a, below, func(_ request, start int64) error {
		if first := waiting; first != none {
			waiting = none
			return in.fireIfChanged(below, first, func() error { return in.storeBase(below, start, first) })
		}
		if in.due() {
			waiting = start
			a.Unlock()
			in.pause()
			a.Lock()
			waiting = none
		}
		return nil
	})
}

// fetchAhead follows a first read by fetching the next chunk in the background,
// and stores that without looking whether it has been written meanwhile.
func fetchAhead(in *injector, below layer) layer {
	a := newAllocation()
	land := func(r request) error {
		a.Lock()
		defer a.Unlock()
		a.warm[r.offsetBytes] = true
		return in.fireIfChanged(below, r.offsetBytes, func() error { return in.storeBase(below, r.offsetBytes, r.offsetBytes) })
	}
	return in.fetching(a, below, func(first request, start int64) error {
		if next := start + in.chunkBytes; first.op == opRead && next < in.disk.baseBytes && !a.warm[next] && in.due() {
			in.disk.after(in.window, land, zeroing(next, in.chunkBytes))
		}
		return nil
	})
}

// zeroUncover unmaps a whole chunk for a write-zeroes, as is right without a base.
func zeroUncover(in *injector, below layer) layer {
	return in.byChunk(below, func(r request) error {
		err := below(r)
		if err != nil || r.op != opZero || !r.mayUnmap || r.lengthBytes != in.chunkBytes || r.offsetBytes >= in.disk.baseBytes || !in.due() {
			return err
		}
		return in.fireIfChanged(below, r.offsetBytes, func() error { return in.storeBase(below, r.offsetBytes, r.offsetBytes) })
	})
}
