package block

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/stampede/stampede/formats"
)

// shape says what a simulated run contains. Rates are in percent.
type shape struct {
	ops, clients int
	// The run covers blocks from first on, in ranges of up to maxCount.
	first, blocks, maxCount uint64
	// values is the number of distinct values written, or 0 for unique stamps.
	values                   uint64
	zeros, discards, extents int
	// patterns is the rate of repeated values among the stamps.
	patterns      int
	unknown, fail int
	// These are counts.
	crashes, commands, restarts, snapshots, morePaths int
	holds                                             formats.Holds
	replied, cache, used, base, ties                  bool
	// tears lets reads mix, sectors lets the parts of a block survive a crash apart, and wild lets a discard leave any value.
	tears, sectors, wild bool
	// exotic is for spoil.
	exotic bool
}

// device is a correct one, run by a random scheduler. Its times are even, so that there is a moment between any two.
type device struct {
	shape
	*rand.Rand
	story
	now int
	// cached holds each block's last durable content, then every one since.
	cached map[uint64][]version
	flying []*flyingAction
	ghosts []*flyingAction
	stamps uint64
	// steps is what is left of the crash or action under way, and planned what is yet to begin.
	steps   []func()
	planned []func() []func()
	taken   []map[uint64]content
	// readable counts the snapshots whose commands have returned.
	readable int
}

type version struct {
	content
	// flushedBy is one more than the path whose flush covers it, or 0 if none does.
	flushedBy uint16
}

type flyingAction struct {
	*action
	left []uint64
}

func (sh shape) header() formats.Header {
	h := formats.Header{
		Model: formats.ModelBlock, Crashes: sh.crashes, SnapshotHolds: sh.holds,
		Device: formats.Device{WriteCache: sh.cache, Used: sh.used || sh.base},
	}
	if sh.values == 0 {
		h.RunID = "simulated"
	}
	if sh.patterns > 0 {
		h.Device.BlockBytes, h.Device.SectorBytes = 512, 512
	}
	if sh.sectors {
		h.Device.BlockBytes, h.Device.SectorBytes = 4096, 512
	}
	announce := func(f formats.Feature, wanted bool) {
		if wanted {
			h.Features = append(h.Features, f)
		}
	}
	announce(formats.FeatureActions, sh.commands+sh.restarts+sh.snapshots > 0)
	announce(formats.FeatureSnapshots, sh.snapshots > 0)
	announce(formats.FeaturePatterns, sh.patterns > 0)
	announce(formats.FeatureBase, sh.base)
	announce(formats.FeatureExtents, sh.extents > 0)
	if announce(formats.FeaturePaths, sh.morePaths > 0); sh.morePaths > 0 {
		h.Paths = make([]string, 1+sh.morePaths)
	}
	return h
}

func simulate(seed uint64, sh shape) story {
	d := &device{shape: sh, Rand: rand.New(rand.NewPCG(seed, 0)), cached: map[uint64][]version{}}
	d.story.header, d.story.first = sh.header(), map[uint64]formats.Run{}
	for b := sh.first; b < sh.first+sh.blocks; b++ {
		switch {
		case sh.patterns > 0 && sh.base && d.chance(30):
			d.story.first[b] = formats.Run{Content: formats.Base, Value: d.valueIn(pick(d.Rand, anonymous...), b)}
		case sh.patterns > 0 && sh.used && !sh.base && d.chance(30):
			d.story.first[b] = formats.Run{Value: d.valueIn(pick(d.Rand, anonymous...), b)}
		case sh.base:
			d.story.first[b] = pick(d.Rand, baseData, baseData, baseZeros)
		case sh.used:
			d.story.first[b] = pick(d.Rand, formats.Run{}, formats.Run{Content: formats.Garbage, Value: 100 + b}, formats.Run{Content: formats.OtherRun, Value: 100 + b})
		}
		d.story.blocks, d.cached[b] = append(d.story.blocks, b), []version{{content: content{d.story.first[b]}}}
	}
	d.plan()
	for len(d.actions) < sh.ops || len(d.flying) > 0 || len(d.steps) > 0 {
		switch d.now += 2; {
		case len(d.steps) > 0 && d.chance(d.pace()):
			step := d.steps[0]
			d.steps = d.steps[1:]
			step()
		case len(d.steps) == 0 && d.IntN(2*sh.ops) < len(d.planned):
			d.steps, d.planned = d.planned[0](), d.planned[1:]
		case len(d.ghosts) > 0 && d.chance(5):
			d.serve(d.ghosts[0])
			d.ghosts = slices.DeleteFunc(d.ghosts, func(f *flyingAction) bool { return len(f.left) == 0 })
		case len(d.actions) < sh.ops && d.IntN(sh.clients) >= len(d.flying) && d.chance(70):
			d.begin()
		case len(d.flying) > 0:
			d.stepAction(d.IntN(len(d.flying)))
		}
	}
	if grain := 2 + 2*d.IntN(4); sh.ties {
		for _, a := range d.actions {
			a.call, a.ret = a.call/grain, a.ret/grain
		}
	}
	d.last = map[uint64]content{}
	for _, b := range d.story.blocks {
		d.last[b] = d.content(b)
	}
	return d.story
}

func (d *device) chance(percent int) bool { return d.IntN(100) < percent }

func (d *device) content(block uint64) content {
	return d.cached[block][len(d.cached[block])-1].content
}

func (d *device) begin() {
	a := &action{op: formats.Write, call: d.now, block: d.shape.first + d.Uint64N(d.shape.blocks), path: uint16(d.IntN(1 + d.morePaths))}
	a.count = min(1+d.Uint64N(max(d.maxCount, 1)), d.shape.first+d.shape.blocks-a.block)
	switch {
	case d.readable > 0 && d.chance(35):
		a.op, a.saw, a.snapshot = formats.Read, make([]content, a.count), uint16(1+d.IntN(d.readable))
	case d.cache && d.chance(15):
		a.op, a.block, a.count = formats.Flush, 0, 0
	case d.chance(d.extents):
		a.op, a.saw = formats.Extents, make([]content, a.count)
	case d.chance(50) && (d.readable == d.snapshots || d.chance(30)):
		a.op, a.saw = formats.Read, make([]content, a.count)
	case d.chance(d.zeros):
		a.op = formats.Zero
	case d.chance(d.discards):
		a.op = formats.Discard
	case d.patterns > 0 && d.chance(d.patterns):
		a.value = pick(d.Rand, repeated...)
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
	block, now := f.left[0], stamped(d.valueIn(f.value, f.left[0]))
	switch f.left = f.left[1:]; f.op {
	case formats.Flush:
		for b, versions := range d.cached {
			for i, v := range versions {
				if v.flushedBy == f.path+1 {
					d.cached[b] = versions[i:]
				}
			}
		}
		return
	case formats.Read:
		f.saw[block-f.block] = d.logged(block, d.read(block, f.snapshot))
		return
	case formats.Extents:
		if f.saw[block-f.block] = d.logged(block, stamped(0)); !slices.Equal(d.content(block).plain(), stamped(0)) || d.chance(30) {
			f.saw[block-f.block] = content{{Content: formats.Unstated}}
		}
		return
	case formats.Discard:
		if d.wild && d.chance(50) {
			now = stamped(d.Uint64N(d.stamps + 2))
		} else if d.chance(50) {
			now = d.content(block)
		}
	}
	if d.cached[block] = append(d.cached[block], version{now, f.path + 1}); !d.cache || f.flags&formats.FUA != 0 {
		d.cached[block] = []version{{content: now}}
	}
}

func (d *device) read(block uint64, snapshot uint16) content {
	if snapshot != 0 {
		return d.taken[snapshot-1][block]
	}
	saw := d.content(block)
	for _, other := range d.flying {
		if d.tears && len(saw) == 1 && other.op == formats.Write && other.outcome == 0 && other.covers(block) && d.chance(30) {
			racing := stamped(d.valueIn(other.value, block))
			if d.patterns > 0 && slices.Equal(saw.plain(), stamped(0)) && racing[0].Value != 0 && d.chance(30) {
				return content{sliver}
			}
			if saw = d.tear(block, saw, racing); len(saw) == 2 && saw[0].Value != 0 && saw[1].Value != 0 && d.chance(30) {
				// So little of the other shows that it cannot be named.
				saw = mix(saw[:1], content{strayBytes})
			}
		}
	}
	return saw
}
