package block

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/checker/internal/block/order"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// action is one operation of a made-up history. Equal times are concurrent.
type action struct {
	op           formats.Op
	block, count uint64
	value        uint64
	call, ret    int
	// outcome is 0 if the log holds none.
	outcome formats.Phase
	flags   formats.Flags
	// saw holds, for each block of a read, the values that it was made of.
	saw [][]uint64
}

// unknownData stands for content that is not this run's, and is the same in no two blocks.
const unknownData = 1 << 40

func (a *action) covers(block uint64) bool { return block-a.block < a.count }

func (a *action) changes() bool {
	return a.op == formats.Write || a.op == formats.Zero || a.op == formats.Discard
}

// story is a made-up history.
type story struct {
	header  formats.Header
	actions []*action
	blocks  []uint64
}

func (s story) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%+v\n", s.header)
	for _, a := range s.actions[:min(len(s.actions), 100)] {
		fmt.Fprintf(&b, "%+v\n", *a)
	}
	return b.String()
}

func run(value uint64) formats.Run {
	if value >= unknownData {
		return formats.Run{Content: formats.Garbage, Value: value}
	}
	return formats.Run{Value: value}
}

func (s story) events() []formats.Event {
	ops := make([]formats.Operation, len(s.actions))
	for i, a := range s.actions {
		call := formats.Event{
			Phase: formats.Call, Op: a.op, Block: a.block, Count: uint32(a.count), Value: a.value,
			Flags: a.flags & formats.FUA, TimeNs: int64(a.call), Client: uint32(i % 8),
		}
		outcome := formats.Event{Phase: a.outcome, Flags: a.flags &^ formats.FUA, TimeNs: int64(a.ret)}
		for _, values := range a.saw {
			head, last := run(values[0]), len(outcome.Seen)-1
			if len(values) > 1 {
				head = formats.Run{Content: formats.Mixed, Value: values[0]*31 + values[1]}
			}
			if head.Count = 1; len(values) == 1 && last >= 0 && outcome.Seen[last].Count > 0 && outcome.Seen[last].Value == head.Value {
				outcome.Seen[last].Count++
				continue
			}
			outcome.Seen = append(outcome.Seen, head)
			for i := 0; len(values) > 1 && i < len(values); i++ {
				part := run(values[i])
				part.Value %= unknownData
				outcome.Seen = append(outcome.Seen, part)
			}
		}
		ops[i] = formats.Operation{Call: call, Outcome: outcome, CallRow: uint64(2 * a.call), OutcomeRow: uint64(2*a.ret + 1)}
	}
	return formats.Events(ops)
}

// shape says what a simulated run contains. Rates are in percent.
type shape struct {
	ops, clients int
	// The run covers blocks from first on, in ranges of up to maxCount.
	first, blocks, maxCount uint64
	// values is the number of distinct values written, or 0 for unique stamps.
	values                     uint64
	zeros, discards            int
	unknown, fail              int
	crashes                    int
	replied, cache, used, ties bool
	// tears lets reads mix, and wild lets a discard leave any value.
	tears, wild bool
}

// device is a correct one, run by a random scheduler.
type device struct {
	shape
	*rand.Rand
	story
	now int
	// cached holds each block's last durable content, then every one since.
	cached  map[uint64][]uint64
	flying  []*flyingAction
	ghosts  []*flyingAction
	stamps  uint64
	stage   int
	current *action
}

type flyingAction struct {
	*action
	left []uint64
}

func simulate(seed uint64, sh shape) story {
	d := &device{shape: sh, Rand: rand.New(rand.NewPCG(seed, 0)), cached: map[uint64][]uint64{}}
	d.header = formats.Header{Model: formats.ModelBlock, Crashes: sh.crashes, Device: formats.Device{WriteCache: sh.cache, Used: sh.used}}
	if sh.values == 0 {
		d.header.RunID = "simulated"
	}
	for b := sh.first; b < sh.first+sh.blocks; b++ {
		d.story.blocks, d.cached[b] = append(d.story.blocks, b), []uint64{0}
		if sh.used && d.chance(60) {
			d.cached[b][0] = unknownData + b<<41
		}
	}
	for len(d.actions) < sh.ops || len(d.flying) > 0 || d.stage > 0 {
		switch d.now++; {
		case d.stage > 0 && d.chance(40), d.crashes > 0 && d.stage == 0 && d.IntN(3*sh.ops) < sh.crashes:
			d.stepCrash()
		case len(d.ghosts) > 0 && d.chance(5):
			d.serve(d.ghosts[0])
			d.ghosts = slices.DeleteFunc(d.ghosts, func(f *flyingAction) bool { return len(f.left) == 0 })
		case len(d.actions) < sh.ops && d.IntN(sh.clients) >= len(d.flying) && d.chance(70):
			d.begin()
		case len(d.flying) > 0:
			d.stepAction(d.IntN(len(d.flying)))
		}
	}
	if grain := 1 + d.IntN(4); sh.ties {
		for _, a := range d.actions {
			a.call, a.ret = a.call/grain, a.ret/grain
		}
	}
	return d.story
}

func (d *device) chance(percent int) bool { return d.IntN(100) < percent }

func (d *device) content(block uint64) uint64 { return d.cached[block][len(d.cached[block])-1] }

func (d *device) begin() {
	a := &action{op: formats.Write, call: d.now, block: d.first + d.Uint64N(d.shape.blocks)}
	a.count = min(1+d.Uint64N(max(d.maxCount, 1)), d.first+d.shape.blocks-a.block)
	switch {
	case d.cache && d.chance(15):
		a.op, a.block, a.count = formats.Flush, 0, 0
	case d.chance(50):
		a.op, a.saw = formats.Read, make([][]uint64, a.count)
	case d.chance(d.zeros):
		a.op = formats.Zero
	case d.chance(d.discards):
		a.op = formats.Discard
	case d.values > 0:
		a.value = d.Uint64N(d.values + 1)
	default:
		d.stamps++
		a.value = d.stamps
	}
	if a.op == formats.Write && d.cache && d.chance(15) {
		a.flags = formats.FUA
	}
	f := &flyingAction{action: a}
	for _, i := range d.Perm(int(a.count)) {
		f.left = append(f.left, a.block+uint64(i))
	}
	if a.op == formats.Flush {
		f.left = []uint64{0}
	}
	if a.changes() && d.chance(d.fail) {
		a.outcome, f.left = formats.Fail, nil
	} else if d.chance(d.unknown) {
		a.outcome = formats.Unknown
	}
	d.actions, d.flying = append(d.actions, a), append(d.flying, f)
}

func (d *device) stepAction(i int) {
	f := d.flying[i]
	if len(f.left) > 0 && (f.outcome != formats.Unknown || d.chance(50)) {
		d.serve(f)
		return
	}
	d.flying = slices.Delete(d.flying, i, i+1)
	if f.ret, f.outcome = d.now, cmp.Or(f.outcome, formats.OK); f.outcome != formats.Unknown {
		return
	}
	switch f.saw = nil; {
	case d.replied && d.chance(50):
		f.flags |= formats.Replied
		return
	case d.chance(30):
		f.outcome = 0
	}
	if f.changes() && len(f.left) > 0 && d.chance(60) {
		d.ghosts = append(d.ghosts, f)
	}
}

// serve does one block of an operation, atomically unless reads may tear.
func (d *device) serve(f *flyingAction) {
	block, value := f.left[0], f.value
	switch f.left = f.left[1:]; f.op {
	case formats.Flush:
		for b := range d.cached {
			d.cached[b] = []uint64{d.content(b)}
		}
		return
	case formats.Read:
		saw := []uint64{d.content(block)}
		for _, other := range d.flying {
			if d.tears && len(saw) == 1 && other.op == formats.Write && other.outcome == 0 && other.covers(block) && other.value != saw[0] && d.chance(30) {
				saw = append(saw, other.value)
			}
		}
		f.saw[block-f.block] = saw
		return
	case formats.Discard:
		if d.wild && d.chance(50) {
			value = d.Uint64N(d.stamps + 2)
		} else if d.chance(50) {
			value = d.content(block)
		}
	}
	if d.cached[block] = append(d.cached[block], value); !d.cache || f.flags&formats.FUA != 0 {
		d.cached[block] = []uint64{value}
	}
}

// stepCrash goes through the call of a crash, the loss, its return, and a recovery.
func (d *device) stepCrash() {
	switch d.stage++; d.stage {
	case 1, 4:
		d.current = &action{op: formats.Crash, call: d.now, outcome: formats.OK}
		if d.stage == 4 {
			d.current.op = formats.Recover
		}
		d.actions = append(d.actions, d.current)
	case 2:
		for _, b := range d.story.blocks {
			d.cached[b] = []uint64{d.cached[b][d.IntN(len(d.cached[b]))]}
		}
		for _, f := range d.flying {
			if len(f.left) > 0 && d.chance(70) {
				f.outcome = formats.Unknown
			}
		}
	case 3:
		if d.current.ret = d.now; d.chance(70) {
			d.current.flags, d.ghosts = formats.Fenced, nil
			for _, f := range d.flying {
				if f.outcome == formats.Unknown {
					f.left = nil
				} else if f.outcome == 0 && len(f.left) > 0 {
					f.outcome, f.left = formats.Unknown, nil
				}
			}
		}
	default:
		d.current.ret, d.stage = d.now, 0
		d.crashes--
	}
}

// spoil changes what some read saw in one block to something written near that time, which may still be legal.
func (s story) spoil(rng *rand.Rand) {
	var reads []int
	for i, a := range s.actions {
		if len(a.saw) > 0 {
			reads = append(reads, i)
		}
	}
	if len(reads) == 0 {
		return
	}
	at := reads[rng.IntN(len(reads))]
	read := s.actions[at]
	i := rng.Uint64N(read.count)
	values := []uint64{0}
	for _, a := range s.actions[max(at-12, 0):min(at+4, len(s.actions))] {
		if a.op == formats.Write && a.covers(read.block+i) && a.value != read.saw[i][0] {
			values = append(values, a.value)
		}
	}
	read.saw[i][0] = values[len(values)-1-min(rng.IntN(len(values)), rng.IntN(len(values)))]
	read.saw[i] = slices.Compact(read.saw[i])
}

// settings are one way to decide a story.
type settings struct {
	contract formats.Contract
	engine   result.Engine
	tuning   order.Tuning
	jobs     int
}

var (
	// stampOrder never takes the short cut for small logs, and looks back only a few operations for a witness.
	stampOrder   = settings{contract: formats.Linearizable, engine: result.Auto, tuning: order.Tuning{ExcerptOps: 2}}
	searchAll    = settings{contract: formats.Linearizable, engine: result.Porcupine, tuning: order.Tuning{ExcerptOps: 2}}
	regularRules = settings{contract: formats.Regular, engine: result.Auto, tuning: order.Tuning{ExcerptOps: 2}}
	asInstalled  = settings{contract: formats.Linearizable, engine: result.Auto, tuning: installed, jobs: 2}
)

func (s settings) decider(h formats.Header, events []formats.Event) *decider {
	reopen := func() (formats.Reader, error) { return formats.NewEventReader(h, events, true), nil }
	return &decider{tuning: s.tuning, job: result.Job{
		Log: formats.NewEventReader(h, events, true), Reopen: reopen, Contract: s.contract, Engine: s.engine,
		Timeout: 5 * time.Minute, MemoryBytes: 1 << 30, Jobs: max(s.jobs, 1), OnViolation: func() {},
	}}
}

// decide also holds every result to what must be true of all.
func (s settings) decide(t *testing.T, seed uint64, st story) (result.Result, *decider) {
	t.Helper()
	d := s.decider(st.header, st.events())
	alarmed := false
	if s.jobs <= 1 {
		d.job.OnViolation = func() { alarmed = true }
	}
	r, err := d.decide(t.Context())
	switch {
	case err != nil:
		t.Fatalf("seed %d: %v\n%v", seed, err, st)
	case d.Unconfirmed > 0:
		t.Fatalf("seed %d: an order failed its replay\n%v", seed, st)
	case alarmed && len(r.Findings) == 0:
		t.Fatalf("seed %d: a violation was announced, but not found\n%v", seed, st)
	case slices.ContainsFunc(r.Reasons, func(reason string) bool { return strings.Contains(reason, "undecided") }):
		t.Fatalf("seed %d: %v\n%v", seed, r.Reasons, st)
	}
	return r, d
}
