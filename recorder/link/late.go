package link

import (
	"maps"
	"slices"
	"time"
)

// heldRequest is one that its client has abandoned, and that is still to arrive.
type heldRequest struct {
	// object and overtakers say after how many more changes to what it is due.
	object     int64
	overtakers int
	due        chan struct{}
	delivered  chan struct{}
}

// hold drops the client, and delivers its request later. The client's next try counts as
// one change to the object, so it takes at least two to overtake it with anything new.
func (l *link) hold(f fate, drop, deliver func()) {
	h := &heldRequest{object: f.Offset, overtakers: 2 + f.ShortBytes%2, due: make(chan struct{}, 1), delivered: make(chan struct{})}
	l.heldMu.Lock()
	l.held[h] = true
	l.heldMu.Unlock()
	defer func() {
		l.heldMu.Lock()
		defer l.heldMu.Unlock()
		delete(l.held, h)
		close(h.delivered)
	}()
	l.record(f)
	// A pause that came too early to find it must not be outlasted.
	missed := f.armed.Err() != nil
	drop()
	if missed {
		return
	}
	select {
	case <-h.due:
	case <-time.After(f.Before):
	case <-l.alive.Done():
		return
	}
	deliver()
}

func (h *heldRequest) release() {
	select {
	case h.due <- struct{}{}:
	default:
	}
}

// changed says that a change to an object has been answered.
func (l *link) changed(object int64) {
	l.heldMu.Lock()
	defer l.heldMu.Unlock()
	for h := range l.held {
		if h.object != object {
			continue
		}
		if h.overtakers--; h.overtakers == 0 {
			h.release()
		}
	}
}

// deliverHeld returns when nothing is held any more.
func (l *link) deliverHeld() {
	l.heldMu.Lock()
	held := slices.Collect(maps.Keys(l.held))
	l.heldMu.Unlock()
	for _, h := range held {
		h.release()
	}
	for _, h := range held {
		<-h.delivered
	}
}
