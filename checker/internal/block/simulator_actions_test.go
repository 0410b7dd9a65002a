package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// plan lists what is to happen to the device, one thing after another.
func (d *device) plan() {
	d.planned = slices.Concat(
		slices.Repeat([]func() []func(){d.crash}, d.crashes), slices.Repeat([]func() []func(){d.command}, d.commands),
		slices.Repeat([]func() []func(){d.restart}, d.restarts), slices.Repeat([]func() []func(){d.snapshot}, d.snapshots))
	d.Shuffle(len(d.planned), func(i, j int) { d.planned[i], d.planned[j] = d.planned[j], d.planned[i] })
}

// pace is the chance that the action under way takes a step. Only a slow snapshot has room to tear.
func (d *device) pace() int {
	if len(d.taken) > d.readable {
		return 8
	}
	return 40
}

// logs returns the steps that log the call of a, and its success.
func (d *device) logs(a *action) (call, succeed func()) {
	return func() { a.call, d.actions = d.now, append(d.actions, a) }, func() { a.ret, a.outcome = d.now, formats.OK }
}

// survivor is what a crash could leave in a block.
func (d *device) survivor(block uint64) content {
	left := pick(d.Rand, d.cached[block]...).content
	if d.sectors && d.chance(40) {
		return d.tear(block, left, pick(d.Rand, d.cached[block]...).content)
	}
	return left
}

// cutOff ends the old server: nothing that was sent to it takes effect from now on.
func (d *device) cutOff() {
	d.ghosts = nil
	for _, f := range d.flying {
		if f.outcome == formats.Unknown || f.outcome == 0 && len(f.left) > 0 {
			f.outcome, f.left = formats.Unknown, nil
		}
	}
}

func (d *device) crash() []func() {
	crash := &action{op: formats.Crash}
	call, succeed := d.logs(crash)
	callRecover, recovered := d.logs(&action{op: formats.Recover})
	lose := func() {
		for _, b := range d.story.blocks {
			d.cached[b] = []version{{content: d.survivor(b)}}
		}
		for _, f := range d.flying {
			if len(f.left) > 0 && d.chance(70) {
				f.outcome = formats.Unknown
			}
		}
	}
	end := func() {
		if succeed(); d.chance(70) {
			crash.flags = formats.Fenced
			d.cutOff()
			// What the old server took since the loss is in no cache of the new one.
			for _, b := range d.story.blocks {
				d.cached[b] = []version{{content: d.content(b)}}
			}
		}
	}
	return []func(){call, lose, end, callRecover, recovered}
}

// reopen returns the steps that open a path again. No later flush need cover what came before.
func (d *device) reopen(path int, first func()) []func() {
	call, succeed := d.logs(&action{op: formats.Reopen, path: uint16(path)})
	return []func(){func() {
		first()
		call()
		for _, versions := range d.cached {
			for i := range versions {
				if versions[i].flushedBy == uint16(path)+1 {
					versions[i].flushedBy = 0
				}
			}
		}
		for _, f := range d.flying {
			if f.op == formats.Flush && f.path == uint16(path) && len(f.left) > 0 {
				f.outcome = formats.Unknown
			}
		}
	}, succeed}
}

func (d *device) command() []func() {
	call, succeed := d.logs(&action{op: formats.Action, kind: formats.ActionCommand})
	if d.chance(50) {
		return []func(){call, succeed}
	}
	return slices.Concat([]func(){call}, d.reopen(d.IntN(1+d.morePaths), func() {}), []func(){succeed})
}

func (d *device) restart() []func() {
	call, succeed := d.logs(&action{op: formats.Action, kind: formats.ActionRestart, flags: formats.Fenced})
	steps := slices.Concat([]func(){call}, d.reopen(0, d.cutOff))
	for path := range d.morePaths {
		steps = append(steps, d.reopen(1+path, func() {})...)
	}
	return append(steps, succeed)
}

func (d *device) snapshot() []func() {
	taken := map[uint64]content{}
	d.taken = append(d.taken, taken)
	call, succeed := d.logs(&action{op: formats.Action, kind: formats.ActionSnapshot, snapshot: uint16(len(d.taken))})
	take := func() {
		for _, b := range d.story.blocks {
			if taken[b] = d.content(b); d.holds != formats.HoldsAcknowledged {
				taken[b] = d.survivor(b)
			}
		}
	}
	return []func(){call, take, func() { succeed(); d.readable++ }}
}
