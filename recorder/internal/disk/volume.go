package disk

import "sync/atomic"

// volume is the layer that snapshots and migrations watch. It lies above the
// write cache, so they see every acknowledged change.
type volume struct {
	below layer
	// newest is the only snapshot that changes are preserved in. Each older one reads through the next.
	newest atomic.Pointer[overlay]
	mirror atomic.Pointer[mirror]

	// The places where a fault can enter a snapshot: while requests are held, and once they go on again.
	onSnapshot    func(older, taken *overlay) error
	afterSnapshot func()
	// And a migration: between copying a chunk and clearing its mark, and between the last pass and the switch.
	clearsMarkLate, switchesLate func() bool
}

func newVolume(below layer) *volume {
	never := func() bool { return false }
	return &volume{
		below: below, onSnapshot: func(_, _ *overlay) error { return nil }, afterSnapshot: func() {},
		clearsMarkLate: never, switchesLate: never,
	}
}

func (v *volume) do(r request) error {
	if !r.modifies() {
		return v.below(r)
	}
	if snapshot := v.newest.Load(); snapshot != nil && !r.inPlace {
		if err := snapshot.preserve(r); err != nil {
			return err
		}
	}
	if m := v.mirror.Load(); m != nil {
		if err := m.destination.preserve(r); err != nil {
			return err
		}
		if !r.untracked {
			defer m.mark(r)
		}
	}
	return v.below(r)
}
