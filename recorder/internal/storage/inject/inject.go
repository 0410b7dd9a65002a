// Package inject decides which calls to a file or a disk wait or fail, and how
// each power cut goes.
//
// What happens to the nth call of each kind follows from the seed. Which request
// of the server's that is depends on timing, so every error is reported with
// its place, and a faultlog.Script puts it at the same place again.
package inject

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
)

// calmAfterStart lets a server that exits on every error get some work done.
const calmAfterStart = 100 * time.Millisecond

// Options choose the faults.
type Options struct {
	Delay, Errors, Full, Writeback bool
	// LateSyncErrors spares the first 1 to 4,096 syncs. Some servers fail every flush for good after one error, which ends the use of a run that never restarts them.
	LateSyncErrors bool
	Seed           uint64
}

// Request describes a call.
type Request struct {
	// File is a path from the folder, or the name of a disk.
	File string
	Op   faultlog.Op
	// Offset and Bytes are its range. For a sync, Bytes is what it has to write back.
	Offset int64
	Bytes  int
	// Durable marks a write with O_DSYNC or FUA.
	Durable bool
	// MustSucceed is for calls such as the kernel's own paging, whose errors no caller would be handed.
	MustSucceed bool
	// Whole is for a write that cannot be short, as a disk's cannot.
	Whole bool
	// Slower, unless 0, multiplies a drawn delay.
	Slower int
	// InSlowSpell draws a delay for certain, if the options have delays.
	InSlowSpell bool
}

// Decision is what happens to one call.
type Decision struct {
	// Call has the waits around the effect, and how much of a short write is done.
	faultlog.Call
	// Errno, unless 0, is returned in place of any effect.
	Errno syscall.Errno
}

var errnos = map[faultlog.Fault]syscall.Errno{faultlog.EIO: syscall.EIO, faultlog.Writeback: syscall.EIO, faultlog.ENOSPC: syscall.ENOSPC}

// Tally is what has happened since the last one.
type Tally struct {
	// Faults counts by faultlog.Fault.
	Faults map[string]int64
	// Calls has those that got an error, and the others too if a script lists them. Each is due a note in the log.
	Calls []faultlog.Call
	// Reads and Changes count the calls on file data while errors were not paused.
	Reads, Changes int64
}

// Report is the tally as a fault.Source hands it on.
func (t Tally) Report() fault.Report {
	return fault.Report{Injected: t.Faults, Calls: t.Calls, Failed: slices.ContainsFunc(t.Calls, faultlog.Call.Failed)}
}

// Injector decides on the faults. It begins with errors paused, and is safe for concurrent use.
type Injector struct {
	options Options

	mu        sync.Mutex
	paused    bool
	calmUntil time.Time
	random    random
	cuts      cuts
	places    places
	// script is nil while the faults are drawn.
	script *script
	listed int
	tally  Tally
}

// New returns an Injector that draws its faults.
func New(o Options) *Injector {
	return &Injector{
		options: o, paused: true, random: newRandom(o), places: places{}, tally: Tally{Faults: map[string]int64{}},
		cuts: cuts{random: rand.New(rand.NewPCG(o.Seed, 0x637574)), failSyncs: o.Errors},
	}
}

// Pause switches errors off or on. If the server has just started, random ones stay off a little longer.
func (in *Injector) Pause(paused, started bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.paused, in.random.fullCalls = paused, 0
	if started {
		in.calmUntil = time.Now().Add(calmAfterStart)
	}
}

// Follow ends the random draw, or an earlier script, and counts places anew.
func (in *Injector) Follow(s faultlog.Script) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.script, in.places = newScript(s), places{}
}

// Tally returns the counts, and begins new ones.
func (in *Injector) Tally() Tally {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.tally
	in.tally = Tally{Faults: map[string]int64{}}
	return t
}

// Decide decides on a call.
func (in *Injector) Decide(r Request) Decision {
	in.mu.Lock()
	defer in.mu.Unlock()
	now := time.Now()
	// JSON, which carries a place to the log and back, has only UTF-8.
	place := faultlog.Place{File: strings.ToValidUTF8(r.File, "?"), Op: r.Op, Offset: r.Offset}
	c := faultlog.Call{Place: place, Bytes: r.Bytes, Durable: r.Durable, UnixNs: now.UnixNano()}
	mayFail := in.options.Errors || in.options.Full || in.options.Writeback
	if !in.paused && (mayFail || in.script != nil) {
		in.places.count(&c)
	}
	dice := in.random.dice(r.Op)
	if in.options.Delay && (in.script == nil || in.script.RandomDelays) {
		c.Before, c.After = drawDelay(dice, r)
		factor := max(r.Slower, 1)
		c.Before, c.After = c.Before*time.Duration(factor), c.After*time.Duration(factor)
	}
	if !in.paused && mayFail && !r.MustSucceed && !now.Before(in.calmUntil) && (in.script == nil || in.script.RandomErrors) {
		c.Fault, c.ShortBytes = in.random.drawError(dice, r, now)
	}
	if !in.paused && in.script != nil {
		in.script.apply(&c, r, in.places[inAnyFile(c.Op, 0)])
	}
	in.report(c)
	return Decision{Call: c, Errno: errnos[c.Fault]}
}

func (in *Injector) report(c faultlog.Call) {
	if c.Before+c.After > 0 {
		in.tally.Faults[string(faultlog.Delay)]++
	}
	if c.Failed() {
		in.tally.Faults[string(c.Fault)]++
		in.tally.Calls = append(in.tally.Calls, c)
	} else if in.script != nil && in.script.List && in.listed < faultlog.MaxListed {
		in.listed++
		in.tally.Calls = append(in.tally.Calls, c)
	}
	switch {
	case in.paused, c.Op == faultlog.Sync, c.Op == faultlog.Create:
	case c.Op == faultlog.Read:
		in.tally.Reads++
	default:
		in.tally.Changes++
	}
}

// FailAtCut reports whether an Ending may fail a call that Decide let pass, and if so counts the EIO.
func (in *Injector) FailAtCut(d Decision) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.options.Errors || in.paused {
		return false
	}
	d.Fault, d.AtCut, d.Before, d.After = faultlog.EIO, true, 0, 0
	in.report(d.Call)
	return true
}

// NextCut decides on a power cut.
func (in *Injector) NextCut() faultlog.Cut {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.script != nil && (len(in.script.Cuts) > 0 || !in.script.RandomCuts) {
		return in.script.nextCut()
	}
	return in.cuts.next()
}
