package contract

import "github.com/stampede/stampede/formats"

// Read is one block of a successful read. Its user sets Saw, and the rules fill in the rest.
type Read struct {
	Saw Seen
	// Request is nil in a snapshot.
	Request *Request
	// Source is that of the value seen, if the block knows of one.
	Source *Source
	// Breach is nil if the read is allowed. Otherwise Piece is the part at fault.
	Breach *Breach
	Piece  formats.Run
	// Gaps are the moments at which a snapshot cannot have been taken.
	Gaps []Gap
	Shown

	id         uint64
	row, floor int64
	atRest     bool
	earlier    Observation
}

// Shown is what a read adds to the evidence.
type Shown struct {
	// ReadBack counts the writes of data that were seen for the first time.
	ReadBack int32
	// Interrupted says that an outage overlapped it, and Raced that a write did.
	Interrupted, Raced bool
	// Unconstrained says that anything would have done.
	Unconstrained bool
	// Unstable says that it disagrees with an earlier read, which only the relaxed contract allows.
	Unstable bool
	// Tear is a legal mix, Data a write of more than zeros, and Base the base image.
	Tear, Data, Base bool
	// Floor says that it would have shown the loss of the request's Floor, and Durable the same of its Durable in a crash.
	Floor, Durable bool
}

// CallRead begins anything that Observes the block.
func (b *Block) CallRead(e *Event) { b.begin(e) }

// DropRead ends a read that saw nothing.
func (b *Block) DropRead(v *Volume, e *Event) {
	if r := b.Requests.end(e.ID); e.Flags&formats.Retry != 0 && e.Phase == formats.Fail {
		b.retryFailed(v, r, e)
	}
}

// EndRead holds a successful read to the rules, and draws the conclusions from one that they allow.
func (b *Block) EndRead(v *Volume, e *Event, r *Read) {
	req := b.Requests.end(e.ID)
	r.Shown = Shown{Interrupted: v.interrupted(req.Call)}
	if r.Interrupted {
		req.Floor = req.Durable
	}
	r.Request, r.id, r.row, r.floor = req, e.ID, e.Row, req.Floor.Call
	r.atRest = b.inFlight == 0 && b.lastChange < req.Call
	r.Raced, r.Source, r.Breach, r.Piece = !r.atRest && !r.Interrupted, b.sourceSeen(r.Saw.Run), nil, r.Saw.Run
	if b.retries != nil && e.Op == formats.Read {
		b.readAgain(r)
	}
	if b.discards.valid(r.floor) {
		r.Unconstrained = true
		return
	}
	for _, rule := range &readRules {
		if r.Breach = rule(b, v, r); r.Breach != nil {
			return
		}
	}
	b.learn(v, r)
}

// Violation describes a read with a Breach, before the block takes another event.
func (b *Block) Violation(r *Read) Violation {
	v := Violation{Breach: r.Breach, Piece: r.Piece, Basis: b.Basis()}
	if r.Request != nil {
		v.Floor, v.Durable = r.Request.Floor, r.Request.Durable
	} else {
		v.Basis = Basis{Rest: r.earlier, Written: b.written}
	}
	return v
}

func (b *Block) sourceSeen(piece formats.Run) *Source {
	if piece.Content != formats.Stamped {
		return nil
	}
	return b.writes.find(piece.Value)
}

// returnsACandidate is the rule that each part of a block comes from a write
// that was called before the read returned, and is not superseded.
func (b *Block) returnsACandidate(v *Volume, r *Read) *Breach {
	switch {
	case r.Source.valid(r.floor):
		return nil
	case v.IsAnonymous(r.Saw.Run):
		return b.judgeUnnamed(v, r)
	}
	return b.isMadeOfCandidates(v, r)
}

func (b *Block) isMadeOfCandidates(v *Volume, r *Read) *Breach {
	var worst *Breach
	var strays formats.Run
	allInitial, whole := true, r.Saw.Content != formats.Mixed
	for _, piece := range r.Saw.Pieces() {
		initial := b.mayBeInitial(v, r, piece)
		switch allInitial = allInitial && initial; {
		case initial || b.sourceSeen(piece).valid(r.floor):
		case b.mayBeTornAnonymous(v, r, piece):
			whole = false
		case IsStray(piece):
			strays = piece
		default:
			if breach := b.classify(v, r, piece); worst == nil || breach.Rank > worst.Rank {
				worst, r.Piece = breach, piece
			}
		}
	}
	switch {
	case worst != nil:
		return worst
	case IsStray(strays) && (v.Atomic || !b.mayHaveSliver(r)):
		// Stray bytes are blamed last, because a witness need not hold the write that would excuse them.
		r.Piece = strays
		return b.classify(v, r, strays)
	case whole && !IsStray(strays), b.splitByCrash(v, r), allInitial && v.AllowUnzeroed:
		return nil
	case v.Atomic:
		return Mixed
	}
	r.Tear = true
	return nil
}

// mayHaveSliver reports whether a block's stray bytes can be from a write that
// may be there, but of which too little shows to name it.
func (b *Block) mayHaveSliver(r *Read) bool {
	zeros := b.writes.find(0).valid(r.floor) || b.initialUntil > r.floor && b.initial.matches(formats.Run{})
	switch mixed := r.Saw.Content == formats.Mixed; {
	case !mixed && !zeros:
		// A block that is stray bytes as a whole has them among zeros.
		return false
	case mixed && zeros && !r.Saw.Shows(0):
		return true
	}
	for i := range b.writes.sources {
		if src := &b.writes.sources[i]; src.value != 0 && src.valid(r.floor) && !r.Saw.Shows(src.value) {
			return true
		}
	}
	return false
}

// classify says what is wrong with a piece that is no candidate.
func (b *Block) classify(v *Volume, r *Read, piece formats.Run) *Breach {
	initialDue, mixed := b.initialUntil > r.floor, r.Saw.Content == formats.Mixed
	switch {
	case piece.Content == formats.Misplaced:
		return Misplaced
	case initialDue && v.hasBase && v.notOfThisRun(piece):
		return NotTheBase
	case piece.Content != formats.Stamped && (initialDue || !b.wasInitial(v, piece)):
		return Foreign
	case mixed:
		return Mixed
	case initialDue && v.notOfThisRun(piece):
		return ChangedAtRest
	case v.interrupted(r.floor):
		return MissedAfterCrash
	}
	return Missed
}

// learn draws the conclusions from a read that the rules allow and no discard excuses.
func (b *Block) learn(v *Volume, r *Read) {
	if v.IsAnonymous(r.Saw.Run) && !r.Source.valid(r.floor) {
		named := r.Saw.Run
		r.Saw.Run = r.Saw.unnamed()
		defer func() { r.Saw.Run = named }()
	}
	vague := b.isVague(v, r)
	switch {
	case vague:
		r.readBack(r.Source)
	case r.Source.valid(r.floor):
		b.learnOfWrite(v, r, r.Saw.Run, r.Source)
	case r.Saw.Content == formats.Mixed:
		for _, piece := range r.Saw.Parts {
			if src := b.sourceSeen(piece); src.valid(r.floor) {
				b.learnOfWrite(v, r, piece, src)
			}
		}
	default:
		b.learnInitial(v, r)
	}
	if r.Interrupted {
		return
	}
	// Zeros where there have only been zeros are what a device that stores nothing returns too.
	r.Floor = b.heldData && r.floor != 0
	if r.floor < v.recovered {
		if r.Durable = b.heldData && r.Request.Durable.Call != 0; b.unfixed && !vague {
			b.fixSurvivor(v, r)
		}
	}
}

func (r *Read) readBack(src *Source) {
	if src.valid(r.floor) && src.unread {
		src.unread = false
		r.ReadBack++
	}
}

func (b *Block) learnOfWrite(v *Volume, r *Read, piece formats.Run, src *Source) {
	r.Data = r.Data || src.value != 0
	r.readBack(src)
	if b.initialUntil == 0 {
		// It was kept to tell a lost first write from corruption.
		b.initial = Observation{}
	}
	if src.InFlight+src.open == 1 && src.until <= r.floor && !r.Interrupted && !b.mayBeInitial(v, r, piece) {
		b.prove(v, src, r.row)
	}
}
