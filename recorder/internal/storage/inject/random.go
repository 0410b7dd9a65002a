package inject

import (
	"math/rand/v2"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
)

// rates says that one call in so many gets the fault, or none if that is 0. Syncs are few, and matter most.
var rates = map[faultlog.Op]struct {
	series     uint64
	delay, eio int
	takesSpace bool
}{
	faultlog.Read:     {series: 0, delay: 32, eio: 150},
	faultlog.Write:    {series: 1, delay: 32, eio: 100, takesSpace: true},
	faultlog.Sync:     {series: 2, delay: 4, eio: 30},
	faultlog.Allocate: {series: 3, delay: 8, eio: 50, takesSpace: true},
	faultlog.Punch:    {series: 4, delay: 8, eio: 50},
	faultlog.Create:   {series: 5, delay: 8, takesSpace: true},
}

const (
	shortOneIn = 25
	// Only a sync that has something to write back can fail so, and between two cuts those are few.
	writebackOneIn = 8
	// A spell of ENOSPC begins at one call in fullOneIn, and ends with either of its bounds.
	fullOneIn    = 400
	maxFullCalls = 24
	maxFullTime  = 30 * time.Millisecond

	maxDelay = 2 * time.Millisecond
	// One delay in longOneIn is ten times as long.
	longOneIn = 32
	// A sync of at least minSlowSyncBytes takes as long as on a disk, so that a cut can fall within it.
	minSlowSyncBytes = 256 << 10
	syncTimePerByte  = 2 * time.Nanosecond
	maxSyncTime      = 20 * time.Millisecond

	// pageBytes is where a kernel would end a short write.
	pageBytes = 4096
)

// random draws the faults of a run that follows no script.
type random struct {
	Options
	series    map[faultlog.Op]*rand.Rand
	fullCalls int
	fullUntil time.Time
	// sparedSyncs are still to come before one may fail.
	sparedSyncs int
}

func newRandom(o Options) random {
	r := random{Options: o, series: map[faultlog.Op]*rand.Rand{}}
	for op, rate := range rates {
		r.series[op] = rand.New(rand.NewPCG(o.Seed, rate.series))
	}
	if o.LateSyncErrors {
		r.sparedSyncs = 1 << rand.New(rand.NewPCG(o.Seed, uint64(len(rates)))).IntN(13)
	}
	return r
}

// dice takes one number from the series of a kind of call, whatever becomes of the call.
func (r *random) dice(op faultlog.Op) *rand.Rand {
	return rand.New(rand.NewPCG(r.series[op].Uint64(), 0))
}

func oneIn(dice *rand.Rand, n int) bool { return n > 0 && dice.IntN(n) == 0 }

func drawDelay(dice *rand.Rand, call Request) (before, after time.Duration) {
	if oneIn(dice, rates[call.Op].delay) || call.InSlowSpell {
		before = time.Duration(1 + dice.Int64N(int64(maxDelay)))
		if oneIn(dice, longOneIn) && !call.InSlowSpell {
			before *= 10
		}
		if oneIn(dice, 2) {
			before, after = 0, before
		}
	}
	if call.Op == faultlog.Sync && call.Bytes >= minSlowSyncBytes {
		before += min(time.Duration(call.Bytes)*syncTimePerByte, maxSyncTime)
	}
	return before, after
}

func (r *random) drawError(dice *rand.Rand, call Request, now time.Time) (fault faultlog.Fault, shortBytes int) {
	boundaries := int((call.Offset+int64(call.Bytes)-1)/pageBytes - call.Offset/pageBytes)
	switch {
	case r.Full && rates[call.Op].takesSpace && r.full(dice, now):
		return faultlog.ENOSPC, 0
	case r.Writeback && call.Op == faultlog.Sync && call.Bytes > 0 && oneIn(dice, writebackOneIn):
		return faultlog.Writeback, 0
	case call.Op == faultlog.Sync && r.sparedSyncs > 0:
		r.sparedSyncs--
	case r.Errors && oneIn(dice, rates[call.Op].eio):
		return faultlog.EIO, 0
	case r.Errors && call.Op == faultlog.Write && !call.Whole && boundaries > 0 && oneIn(dice, shortOneIn):
		return faultlog.ShortWrite, (1+dice.IntN(boundaries))*pageBytes - int(call.Offset%pageBytes)
	}
	return "", 0
}

// full reports whether a call falls in a spell of ENOSPC.
func (r *random) full(dice *rand.Rand, now time.Time) bool {
	if oneIn(dice, fullOneIn) {
		r.fullCalls, r.fullUntil = 1+dice.IntN(maxFullCalls), now.Add(maxFullTime)
	}
	if r.fullCalls == 0 || now.After(r.fullUntil) {
		return false
	}
	r.fullCalls--
	return true
}
