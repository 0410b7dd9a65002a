package contract

// NeverReads is the breach of a block whose data cannot be read, while other blocks can.
var NeverReads = &Breach{Unreadable, "which never read", 11}

const (
	// RetryRounds is how often a block must fail, with a successful read of
	// another before each further time. A target that fails half of all reads at
	// random gets that far with one suspect block in a billion.
	RetryRounds = 30
	// doubtfulRetries are enough failures to rule out a pass.
	doubtfulRetries = 8
)

// retries are the failed retries of one block, since it last read.
type retries struct {
	// floor is the block's at the first of them, which was called at since.
	floor Mark
	since int64
	tries int
	// rounds holds the IDs of the retries that count, and between them those of the other reads.
	rounds []uint64
	// row is the time at which the last that counts failed.
	row int64
	// overwritten says that a write has been called since.
	overwritten bool
}

func (f *retries) proven() bool { return len(f.rounds) == 2*RetryRounds-1 }

// mustRead reports whether the block holds acknowledged data that nothing can have damaged.
// A store with checksums may refuse a block in which a write was cut short.
func (b *Block) mustRead(v *Volume, r *Request) bool {
	return r.Floor.Call != 0 && !v.interrupted(r.Call) && b.lastChange < r.Call && b.inFlight == 0 && b.open == 0 &&
		b.doubtUntil < r.Floor.Call && !b.discards.valid(r.Floor.Call)
}

// retryFailed takes the failure of a retry of this block alone.
func (b *Block) retryFailed(v *Volume, r *Request, e *Event) {
	f := b.retries
	switch {
	case !b.mustRead(v, r) || f != nil && f.proven():
		return
	case f == nil || f.overwritten:
		f = &retries{floor: r.Floor, since: r.Call, rounds: []uint64{r.ID}, row: e.Row}
		b.retries = f
	case e.Value > f.rounds[len(f.rounds)-1]+1:
		f.rounds, f.row = append(f.rounds, e.Value-1, r.ID), e.Row
	}
	f.tries++
}

// readAgain clears a block that has read after all, unless what it shows is a later write.
func (b *Block) readAgain(r *Read) {
	if !b.retries.overwritten || r.Source.valid(r.floor) && r.Source.Call < b.retries.since {
		b.retries = nil
	}
}

// Unread is for the end of the log. If the block's data never read, it returns the
// violation, whose Cites end with the last retry, and the time of that one's failure.
// Doubtful says that the block kept failing, but that too few others read meanwhile to accuse it.
func (b *Block) Unread() (v *Violation, row int64, doubtful bool) {
	switch f := b.retries; {
	case f == nil:
		return nil, 0, false
	case f.proven():
		return &Violation{Breach: NeverReads, Basis: Basis{Floor: f.floor, Written: true}, Cites: f.rounds}, f.row, false
	default:
		return nil, 0, f.tries >= doubtfulRetries
	}
}
