package linearize

// deadlines knows for how long each change with an unknown outcome can matter.
type deadlines struct {
	// uses has the values that such changes write. It is nil if there are appends, which may show in any later read.
	uses     map[uint64]*use
	lastRead int64
	// lastMismatch is the last return of a Mismatch, which any change may have caused.
	lastMismatch int64
	start        State
	definite     bool
}

// use is what a history's operations did with one value.
type use struct {
	writers int
	// seenBy is the first return of an operation that certainly found it, and mattersUntil the last of any that may have.
	seenBy, mattersUntil int64
}

func newDeadlines(h History) deadlines {
	if h.has(Append) {
		return deadlines{}
	}
	d := deadlines{uses: map[uint64]*use{}, start: h.Start, definite: h.definite()}
	for i := range h.Ops {
		if op := &h.Ops[i]; op.Return == Never && op.stores() {
			d.uses[op.Value] = &use{seenBy: Never}
		}
	}
	for i := range h.Ops {
		op := &h.Ops[i]
		if op.Kind == Read {
			d.lastRead = max(d.lastRead, op.Return)
		} else if op.Kind == Mismatch {
			d.lastMismatch = max(d.lastMismatch, op.Return)
		} else if u := d.uses[op.Value]; u != nil && op.stores() {
			u.writers++
		}
		if seen, observes := op.observed(); observes && d.uses[seen] != nil {
			u := d.uses[seen]
			u.seenBy, u.mattersUntil = min(u.seenBy, op.Return), max(u.mattersUntil, op.Return)
		}
	}
	return d
}

// of returns the time after which op can always come last, which is before its
// call if nobody can have seen it. certain says that it has taken effect by then.
func (d *deadlines) of(op *Op) (until int64, certain bool) {
	switch {
	case op.Return != Never || d.uses == nil:
		return op.Return, op.Return != Never
	case !op.stores():
		return max(d.lastRead, d.lastMismatch), false
	}
	u := d.uses[op.Value]
	if d.definite && u.writers == 1 && op.Value != d.start.Value && op.Call < u.seenBy && u.seenBy != Never {
		return u.seenBy, true
	}
	return max(u.mattersUntil, d.lastMismatch), false
}

// window is a stretch of a history that is legal or not by itself.
type window struct {
	History
	// after is the call of the operation that left Start.
	after int64
}

// cutter splits a history so that it is legal exactly if every window is.
// Porcupine's memory is quadratic in the length of what it searches.
type cutter struct {
	rest      window
	deadlines deadlines
}

func newCutter(h History) *cutter {
	return &cutter{rest: window{History: h.sorted()}, deadlines: newDeadlines(h)}
}

func (c *cutter) more() bool { return len(c.rest.Ops) > 0 }

// next takes at least minOps operations. A window ends where nothing is in
// flight and every order leaves the same state: that of an operation which
// began after all other changes were over.
func (c *cutter) next(minOps int) window {
	w := c.rest
	var busyUntil, changingUntil int64
	n, settled, definite := 0, false, w.Start.Holds == Value
	for ; n < len(w.Ops); n++ {
		op := &w.Ops[n]
		until, certain := c.deadlines.of(op)
		if until < op.Call {
			continue
		} else if settled && n >= minOps && op.Call > busyUntil {
			break
		}
		switch alone := op.Call > changingUntil && certain; {
		case op.Kind == Mismatch:
		case alone && op.Kind != Append && (op.Kind != Read || definite && !op.Foreign):
			c.rest.Start, c.rest.after = State{Value: op.Value}, op.Call
			if op.Kind == Discard || op.Kind == Outage {
				_, c.rest.Start = Step(State{}, op)
			}
			settled, definite = true, c.rest.Start.Holds == Value
		case op.Kind != Read:
			settled, definite = false, definite && op.Kind != Discard && op.Kind != Outage
		}
		if busyUntil = max(busyUntil, until); op.changes() {
			changingUntil = max(changingUntil, until)
		}
	}
	w.Ops, c.rest.Ops = w.Ops[:n], w.Ops[n:]
	return w
}

// searchable copies a window without the unknown changes that nobody can have
// seen, and with a return for those that somebody must have.
func (c *cutter) searchable(w window) History {
	ops := make([]Op, 0, len(w.Ops))
	for _, op := range w.Ops {
		until, certain := c.deadlines.of(&op)
		if certain {
			op.Return = until
		}
		if until >= op.Call {
			ops = append(ops, op)
		}
	}
	return w.with(ops)
}
