package block

import (
	"fmt"
	"slices"

	"github.com/stampede/stampede/formats"
)

// The rules. Scripts and fixtures depend on these names.
const (
	ruleLost        = "lost"
	ruleStale       = "stale"
	ruleTorn        = "torn"
	ruleMisdirected = "misdirected"
	ruleCorrupt     = "corrupt"
	ruleUnstable    = "unstable"
	ruleNotDurable  = "not-durable"
)

// rule names a proof by what its witness holds.
func (d *decider) rule(p *proof) string {
	origin := p.origins[p.piece.Value]
	switch {
	case p.breach == misdirected:
		return ruleMisdirected
	case p.breach == corrupt:
		return ruleCorrupt
	case p.breach == torn:
		return ruleTorn
	case p.breach == unstable:
		return ruleUnstable
	case d.phantom(p) && origin != nil && !origin.covers(p.block) && origin.called() < p.row:
		return ruleMisdirected
	case d.phantom(p):
		return ruleCorrupt
	case p.breach == missedAfterCrash && (p.holds(p.fixedBy) || p.holds(p.restedAt)):
		return ruleUnstable
	case p.breach == missedAfterCrash:
		return ruleNotDurable
	case p.sighting != nil:
		return ruleStale
	}
	return ruleLost
}

// phantom reports whether the read saw a value that cannot ever have been in its block.
func (d *decider) phantom(p *proof) bool {
	if p.piece.Content != formats.Stamped || p.piece.Value == 0 || d.terms.header.Device.Used && !d.terms.recorded() {
		return false
	}
	origin := p.origins[p.piece.Value]
	return origin == nil || !p.explains(origin)
}

func (d *decider) summary(p *proof, rule string) string {
	saw := p.bad.saw(p.block)
	read := fmt.Sprintf("client %d read %s from block %d", p.bad.Call.Client, content(&saw), p.block)
	origin := p.origins[p.piece.Value]
	switch {
	case rule == ruleMisdirected && origin != nil:
		return fmt.Sprintf("client %d read from block %d data that %s sent to %s",
			p.bad.Call.Client, p.block, writeName(origin), d.meantFor(p, origin))
	case rule == ruleMisdirected:
		return fmt.Sprintf("%s, which belongs %+d bytes from there", read, int64(p.piece.Other))
	case rule == ruleCorrupt:
		return read + ", " + corruption(p, origin)
	case rule == ruleTorn && p.piece.Content == formats.Mixed:
		return read + ", but a block must change all at once"
	case rule == ruleTorn && p.holds(p.newest):
		return fmt.Sprintf("%s, though %s had replaced %s before the read began", read, writeName(p.newest), piece(p.piece))
	case rule == ruleTorn:
		return fmt.Sprintf("%s, and %s cannot have been there", read, piece(p.piece))
	case rule == ruleUnstable:
		return read + ", " + instability(p)
	case rule == ruleNotDurable && p.holds(p.promised):
		return fmt.Sprintf("%s after a crash, though %s had been %s", read, writeName(p.promised), d.promise(p))
	case !p.holds(p.newest):
		return read + ", which can no longer have been there"
	case rule == ruleStale:
		return fmt.Sprintf("%s, though %s was acknowledged before the read began, and client %d did read it",
			read, writeName(p.newest), p.sighting.Call.Client)
	}
	return fmt.Sprintf("%s, though %s was acknowledged before the read began", read, writeName(p.newest))
}

func (d *decider) meantFor(p *proof, origin *operation) string {
	if blockBytes := d.terms.header.Device.BlockBytes; p.piece.Content == formats.Misplaced && blockBytes > 0 {
		return fmt.Sprintf("block %d, %+d bytes away", origin.Call.Block, int64(p.piece.Other))
	}
	return fmt.Sprintf("block %d", origin.Call.Block)
}

func corruption(p *proof, origin *operation) string {
	switch {
	case p.piece.Content == formats.Untouched:
		return "so the read succeeded without delivering the data"
	case p.piece.Content == formats.Stamped && origin != nil && origin.Outcome.Phase == formats.Fail:
		return "though the write of that value certainly failed"
	case p.piece.Content == formats.Stamped && origin != nil:
		return "before the write of that value was called"
	case isStray(p.piece) && !p.holds(p.firstSeen):
		return "which is not what any write left there"
	case p.holds(p.firstSeen):
		saw := p.firstSeen.saw(p.block)
		return fmt.Sprintf("which no write wrote, and which differs from the %s that client %d read", content(&saw), p.firstSeen.Call.Client)
	}
	return "which no write wrote"
}

func instability(p *proof) string {
	for _, other := range []*operation{p.restedAt, p.fixedBy, p.firstSeen} {
		if p.holds(other) {
			saw := other.saw(p.block)
			return fmt.Sprintf("but client %d had read %s, and no write in between explains the change", other.Call.Client, content(&saw))
		}
	}
	return "which changed with no write to explain it"
}

func (d *decider) promise(p *proof) string {
	switch {
	case p.holds(p.flush):
		return fmt.Sprintf("covered by client %d's flush", p.flush.Call.Client)
	case d.terms.header.Device.WriteCache:
		return "acknowledged with FUA"
	}
	return "acknowledged by a device that advertises no write cache"
}

func orderSummary(witness []*operation, block uint64) string {
	var last *operation
	for _, op := range witness {
		if op.Call.Op == formats.Read {
			last = op
		}
	}
	saw := last.saw(block)
	return fmt.Sprintf("client %d read %s from block %d, but no order of these %d operations fits both their times and what each read saw",
		last.Call.Client, content(&saw), block, len(witness))
}

func (d *decider) notes(p *proof, rule string) []string {
	notes := d.connectionNotes(p.witness)
	if (rule == ruleLost || rule == ruleStale) && p.newest != nil && p.newest.Call.Op == formats.Write &&
		slices.ContainsFunc(p.wide.Outcome.Seen, func(r formats.Run) bool { return r.Content == formats.Stamped && p.newest.writes(r.Value) }) {
		notes = append(notes, "the same read found that write in other blocks, so only a part of it is missing")
	}
	switch {
	case rule == ruleUnstable && p.breach == unstable:
		notes = append(notes, "mirrors such as RAID 1 may do this after overlapping writes; --allow-unstable waives the rule")
	case rule == ruleCorrupt && p.piece.Content == formats.Garbage && d.terms.header.Device.Used && !p.initial.exists && p.holds(p.newest):
		notes = append(notes, "this may be what the device held before the run, which would make it a lost write")
	}
	return notes
}

// connectionNotes says when a witness depends on NBD connections sharing one cache.
func (d *decider) connectionNotes(witness []*operation) []string {
	if slices.ContainsFunc(witness, func(op *operation) bool { return op.Call.Op == formats.Crash }) {
		// A server that allows several connections promises that a flush covers them all.
		return nil
	}
	n, used := uint64(d.terms.header.Device.Connections), map[uint64]bool{}
	for _, op := range witness {
		if n > 1 && op.Call.Count > 0 {
			used[uint64(op.Call.Client)%n] = true
		}
	}
	if len(used) < 2 {
		return nil
	}
	return []string{"these requests used different NBD connections, which the protocol makes agree only after a flush; record with --connections 1 to rule that out"}
}

func writeName(op *operation) string {
	switch op.Call.Op {
	case formats.Zero:
		return fmt.Sprintf("client %d's write of zeros", op.Call.Client)
	case formats.Discard:
		return fmt.Sprintf("client %d's discard", op.Call.Client)
	}
	return fmt.Sprintf("client %d's write of %d", op.Call.Client, op.Call.Value)
}

func content(saw *sight) string {
	const maxNamed = 3
	if saw.Content != formats.Mixed {
		return piece(saw.Run)
	}
	text := "a mix of " + piece(saw.parts[0])
	for i, part := range saw.parts[1:] {
		if i+1 == maxNamed {
			return text + " and more"
		}
		text += " and " + piece(part)
	}
	return text
}

func piece(run formats.Run) string {
	switch {
	case run.Content == formats.Stamped && run.Value == 0:
		return "zeros"
	case run.Content == formats.Stamped:
		return fmt.Sprint(run.Value)
	case run.Content == formats.Misplaced:
		return fmt.Sprintf("a misplaced %d", run.Value)
	case run.Content == formats.OtherRun:
		return "another run's data"
	case run.Content == formats.Untouched:
		return "its own unfilled buffer"
	case isStray(run) && run.Count > 0:
		return "zeros with " + strayBytes(run)
	case isStray(run):
		return strayBytes(run)
	}
	return "unknown data"
}

func strayBytes(run formats.Run) string {
	if run.Other == 1 {
		return "a stray byte"
	}
	return fmt.Sprintf("%d stray bytes", run.Other)
}
