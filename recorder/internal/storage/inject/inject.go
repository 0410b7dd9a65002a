// Package inject decides which calls to a file system wait or fail.
//
// The fate of the nth call of each kind follows from the seed. Which request of
// the server's that is depends on timing.
package inject

import (
	"math/rand/v2"
	"sync"
	"syscall"
	"time"
)

// Call is a kind of call that can be dealt a fault.
type Call int

// The calls. Allocate takes space without data, and Punch gives it back.
const (
	Read Call = iota
	Write
	Sync
	Allocate
	Punch
	Create
	calls
)

// The kinds of fault, as a log names them.
const (
	KindDelay = "delay"
	KindEIO   = "eio"
	KindShort = "short-write"
	KindFull  = "enospc"
)

// One call in so many is dealt the fault. Syncs are few, and matter most.
var (
	delayOneIn = [calls]int{Read: 32, Write: 32, Sync: 4, Allocate: 8, Punch: 8, Create: 8}
	eioOneIn   = [calls]int{Read: 150, Write: 100, Sync: 30, Allocate: 50, Punch: 50}
)

const (
	shortOneIn = 25
	// A spell of ENOSPC begins at one call in fullOneIn, and ends with either of its bounds.
	fullOneIn    = 400
	maxFullCalls = 24
	maxFullTime  = 30 * time.Millisecond

	maxDelay = 2 * time.Millisecond
	// One delay in longOneIn is ten times as long.
	longOneIn = 32
	// A sync of at least minWritebackBytes takes as long as on a disk, so that a cut can fall within it.
	minWritebackBytes = 256 << 10
	writebackPerByte  = 2 * time.Nanosecond
	maxWriteback      = 20 * time.Millisecond

	// calmAfterStart lets a server that exits on every error get some work done.
	calmAfterStart = 100 * time.Millisecond
	// pageBytes is where a kernel would end a short write.
	pageBytes = 4096
)

// Options choose the faults.
type Options struct {
	Delay, Errors, Full bool
	Seed                uint64
}

// Fate is what happens to one call.
type Fate struct {
	// Before and After are waits around the call's effect.
	Before, After time.Duration
	// Errno, unless 0, is returned in place of any effect.
	Errno syscall.Errno
	// ShortBytes, unless 0, is how much of a write is done.
	ShortBytes int
}

// Request describes a call.
type Request struct {
	Call Call
	// Offset and Bytes are the range of a write. For a sync, Bytes is what it has to write back.
	Offset int64
	Bytes  int
	// MustSucceed is for the kernel's own paging, whose errors no caller would be handed.
	MustSucceed bool
}

// Tally is what has happened since the last one.
type Tally struct {
	// Faults counts by kind.
	Faults map[string]int64
	// Reads and Changes count the calls on file data that were not spared.
	Reads, Changes int64
}

// Dealer deals the faults. It begins by sparing.
type Dealer struct {
	options Options
	now     func() time.Time

	mu        sync.Mutex
	dice      [calls]*rand.Rand
	spared    bool
	calmUntil time.Time
	fullCalls int
	fullUntil time.Time
	tally     Tally
}

// NewDealer returns a Dealer that reads the time from now.
func NewDealer(o Options, now func() time.Time) *Dealer {
	d := &Dealer{options: o, now: now, spared: true, tally: Tally{Faults: map[string]int64{}}}
	for call := range d.dice {
		d.dice[call] = rand.New(rand.NewPCG(o.Seed, uint64(call)))
	}
	return d
}

// Spare switches errors and ENOSPC off or on. If the server has just started, they stay off a little longer.
func (d *Dealer) Spare(spared, started bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spared, d.fullCalls = spared, 0; started {
		d.calmUntil = d.now().Add(calmAfterStart)
	}
}

// Tally returns the counts, and begins new ones.
func (d *Dealer) Tally() Tally {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.tally
	d.tally = Tally{Faults: map[string]int64{}}
	return t
}

// FailSync counts an EIO that the caller deals, and reports whether it may.
func (d *Dealer) FailSync() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.options.Errors || d.spared {
		return false
	}
	d.tally.Faults[KindEIO]++
	return true
}

// Deal decides on a call.
func (d *Dealer) Deal(r Request) (f Fate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Every call takes one number from its kind's series, whatever becomes of it.
	dice := rand.New(rand.NewPCG(d.dice[r.Call].Uint64(), 0))
	if d.options.Delay && dice.IntN(delayOneIn[r.Call]) == 0 {
		wait := time.Duration(1 + dice.Int64N(int64(maxDelay)))
		if dice.IntN(longOneIn) == 0 {
			wait *= 10
		}
		if f.Before = wait; dice.IntN(2) == 0 {
			f.Before, f.After = 0, wait
		}
	}
	if d.options.Delay && r.Call == Sync && r.Bytes >= minWritebackBytes {
		f.Before += min(time.Duration(r.Bytes)*writebackPerByte, maxWriteback)
	}
	if f.Before+f.After > 0 {
		d.tally.Faults[KindDelay]++
	}
	if d.spared {
		return f
	}
	if r.Call == Read {
		d.tally.Reads++
	} else if r.Call != Sync && r.Call != Create {
		d.tally.Changes++
	}
	if r.MustSucceed || !d.options.Errors && !d.options.Full || d.now().Before(d.calmUntil) {
		return f
	}
	boundaries := int((r.Offset+int64(r.Bytes)-1)/pageBytes - r.Offset/pageBytes)
	switch {
	case d.options.Full && (r.Call == Write || r.Call == Allocate || r.Call == Create) && d.full(dice):
		f.Errno = syscall.ENOSPC
		d.tally.Faults[KindFull]++
	case !d.options.Errors || r.Call == Create:
	case dice.IntN(eioOneIn[r.Call]) == 0:
		f.Errno = syscall.EIO
		d.tally.Faults[KindEIO]++
	case r.Call == Write && boundaries > 0 && dice.IntN(shortOneIn) == 0:
		f.ShortBytes = (1+dice.IntN(boundaries))*pageBytes - int(r.Offset%pageBytes)
		d.tally.Faults[KindShort]++
	}
	return f
}

// full reports whether a call falls in a spell of ENOSPC.
func (d *Dealer) full(dice *rand.Rand) bool {
	if dice.IntN(fullOneIn) == 0 {
		d.fullCalls, d.fullUntil = 1+dice.IntN(maxFullCalls), d.now().Add(maxFullTime)
	}
	if d.fullCalls == 0 || d.now().After(d.fullUntil) {
		return false
	}
	d.fullCalls--
	return true
}
