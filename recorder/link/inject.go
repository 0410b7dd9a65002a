package link

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/spec"
)

// The kinds of fault, as --link-faults names them.
const (
	kindDelay  = "delay"
	kindCut    = "cut"
	kindStall  = "stall"
	kindLate   = "late"
	kindErrors = "errors"
)

// The faults, as a log names them. A Call's Before is how long one lasts, and its ShortBytes, modulo the size, where it falls.
const (
	cutRequest faultlog.Fault = "cut-request"
	cutReply   faultlog.Fault = "cut-reply"
	// stallRequest ends in a cut, or it would be late too.
	stallRequest faultlog.Fault = "stall-request"
	stallReply   faultlog.Fault = "stall-reply"
	late         faultlog.Fault = "late"
	before500    faultlog.Fault = "500-before"
	before503    faultlog.Fault = "503-before"
	after500     faultlog.Fault = "500-after"
	after503     faultlog.Fault = "503-after"
	shortBody    faultlog.Fault = "short-body"
)

var kindOf = map[faultlog.Fault]string{
	faultlog.Delay: kindDelay, cutRequest: kindCut, cutReply: kindCut, stallRequest: kindStall, stallReply: kindStall, late: kindLate,
	before500: kindErrors, before503: kindErrors, after500: kindErrors, after503: kindErrors, shortBody: kindErrors,
}

// traffic says how one sort of message fails: one in so many gets one of the faults whose kind is chosen.
type traffic struct {
	op     faultlog.Op
	oneIn  int
	faults []faultlog.Fault
	// gap is the least time between two faults. A stream has thousands of pieces a second, and each cut costs a new connection.
	gap time.Duration
}

const (
	delayOneIn = 16
	maxDelay   = 2 * time.Millisecond
	maxLate    = time.Second
	// restAfterStall, times its length, passes before the next stall, so that stalls take a small part of a run.
	restAfterStall = 4
)

// injector decides what fails. The fate of the nth message of each sort follows from the seed.
type injector struct {
	// name is the link's in the log.
	name     string
	kinds    []string
	seed     uint64
	maxStall time.Duration

	mu sync.Mutex
	// armed is nil while paused.
	armed  context.Context
	disarm context.CancelFunc
	// counts has the messages of each sort that were carried while armed.
	counts               map[faultlog.Op]int64
	nextFault, nextStall time.Time
	report               fault.Report
	// script is nil while faults are drawn. scripted counts the messages since it was given.
	script   *faultlog.Script
	scripted map[faultlog.Op]int64
}

func newInjector(run spec.Run, number int) *injector {
	in := &injector{
		name: fmt.Sprint("link ", number), kinds: run.LinkFaults, seed: run.Seed + uint64(number),
		maxStall: min(run.IOTimeout/3, max(run.Duration/5, time.Second)),
		counts:   map[faultlog.Op]int64{},
	}
	if len(in.kinds) == 0 {
		in.kinds = []string{kindDelay, kindCut, kindStall, kindLate, kindErrors}
	}
	return in
}

func (in *injector) arm() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.armed == nil {
		in.armed, in.disarm = context.WithCancel(context.Background())
	}
}

func (in *injector) pause() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.armed != nil {
		in.disarm()
		in.armed = nil
	}
}

// fate is what happens to one message. Its Fault is empty if nothing does.
type fate struct {
	faultlog.Call
	// armed ends when the link is paused.
	armed context.Context
}

// decide counts a message. object tells those of one sort apart.
func (in *injector) decide(t traffic, object int64) fate {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.armed == nil {
		return fate{}
	}
	in.counts[t.op]++
	var call faultlog.Call
	if in.script == nil || in.script.RandomErrors {
		call = in.draw(t, in.counts[t.op])
	} else {
		in.scripted[t.op]++
		call = in.follow(t, in.scripted[t.op])
	}
	call.Place, call.UnixNs = faultlog.Place{File: in.name, Op: t.op, Offset: object, Nth: in.counts[t.op], AnyOffset: true}, time.Now().UnixNano()
	return fate{call, in.armed}
}

// Follow puts a script in the place of the draw. Its faults are found by the number of a read or a write, on any link.
func (in *injector) Follow(script faultlog.Script) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.script, in.scripted = &script, map[faultlog.Op]int64{}
	return nil
}

// follow needs the lock, as does draw.
func (in *injector) follow(t traffic, nth int64) faultlog.Call {
	for _, f := range in.script.Faults {
		switch {
		case f.Op != t.op || f.Nth != nth:
		case f.Fault == faultlog.Delay:
			return faultlog.Call{Fault: f.Fault, Before: min(f.Before+f.After, in.maxStall)}
		case slices.Contains(t.faults, f.Fault):
			// A cut falls in the middle of most messages.
			const offsetBytes = 2000
			return faultlog.Call{Fault: f.Fault, ShortBytes: offsetBytes, Before: map[string]time.Duration{kindStall: in.maxStall, kindLate: maxLate}[kindOf[f.Fault]]}
		}
	}
	return faultlog.Call{}
}

func (in *injector) draw(t traffic, nth int64) faultlog.Call {
	dice := rand.New(rand.NewPCG(in.seed, uint64(nth)<<8|uint64(t.op[0])))
	var chosen []faultlog.Fault
	for _, f := range t.faults {
		if slices.Contains(in.kinds, kindOf[f]) {
			chosen = append(chosen, f)
		}
	}
	call := faultlog.Call{ShortBytes: dice.IntN(1 << 30)}
	if len(chosen) > 0 {
		call.Fault = chosen[dice.IntN(len(chosen))]
	}
	fails, waits, share := dice.IntN(t.oneIn) == 0, dice.IntN(delayOneIn) == 0, dice.Float64()
	kind, now := kindOf[call.Fault], time.Now()
	switch {
	case fails && kind != "" && !now.Before(in.nextFault) && (kind != kindStall || !now.Before(in.nextStall)):
		in.nextFault = now.Add(t.gap)
		switch kind {
		case kindStall:
			call.Before, in.nextStall = in.maxStall, now.Add((1+restAfterStall)*in.maxStall)
		case kindLate:
			call.Before = time.Duration(share * float64(maxLate))
		}
		return call
	case waits && slices.Contains(in.kinds, kindDelay):
		return faultlog.Call{Fault: faultlog.Delay, ShortBytes: call.ShortBytes, Before: time.Duration(share * float64(maxDelay))}
	}
	return faultlog.Call{}
}

// record comes before a client can feel the fault.
func (in *injector) record(f fate) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.report.Injected == nil {
		in.report.Injected = map[string]int64{}
	}
	in.report.Injected["link-"+kindOf[f.Fault]]++
	if f.Failed() {
		in.report.Failed, in.report.Calls = true, append(in.report.Calls, f.Call)
	}
}

// stall records the fault, and returns when it is over or ctx ends.
func (in *injector) stall(ctx context.Context, f fate) {
	in.record(f)
	begun := time.Now()
	wait(f.Before, ctx, f.armed)
	in.mu.Lock()
	defer in.mu.Unlock()
	// The client may feel it only now.
	in.report.Failed, in.nextStall = true, time.Now().Add(restAfterStall*time.Since(begun))
}

func (in *injector) takeReport() (report fault.Report) {
	in.mu.Lock()
	defer in.mu.Unlock()
	report, in.report = in.report, report
	return report
}

func (in *injector) carried() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.counts) > 0
}
