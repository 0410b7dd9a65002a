package witness

import (
	"fmt"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

func (b *Builder) summary(p *proof, rule contract.Rule) string {
	origin := p.origins[p.Piece.Value]
	switch {
	case rule == contract.Unreadable:
		return fmt.Sprintf("%s, which holds %s, failed all of %d retries%s, though other blocks read in between",
			describe.Blocks(p.Block, 1), b.name(p.newest), contract.RetryRounds, errorCode(p.bad))
	case rule == contract.NotDurable && p.holds(p.promised):
		return fmt.Sprintf("%s after a crash, though %s had been %s", b.reading(p.bad, p.Block), b.name(p.promised), b.promise(p))
	case rule == contract.Misdirected && origin != nil:
		return fmt.Sprintf("client %d%s read from %s data that %s sent to %s",
			p.bad.Call.Client, b.onPath(p.bad), place(p.bad, p.Block), b.name(origin), b.meantFor(p, origin))
	}
	return b.reading(p.bad, p.Block) + ", " + b.fault(p, rule, origin)
}

// fault says what is wrong with what a read saw.
func (b *Builder) fault(p *proof, rule contract.Rule, origin *op) string {
	switch {
	case rule == contract.Misdirected:
		return "which belongs " + describe.Distance(int64(p.Piece.Other))
	case rule == contract.Corrupt:
		return corruption(p, origin)
	case p.snapshot != nil:
		return b.snapshotFault(p, rule)
	case rule == contract.Unstable:
		return instability(p)
	case rule == contract.Torn && p.Piece.Content != formats.Mixed && p.holds(p.newest):
		return fmt.Sprintf("though %s had replaced %s before the read began", b.name(p.newest), describe.Content(p.Piece))
	case rule == contract.Torn && p.Piece.Content != formats.Mixed:
		return fmt.Sprintf("and %s cannot have been there", describe.Content(p.Piece))
	case rule == contract.Stale && p.holds(p.newest):
		return fmt.Sprintf("though %s was acknowledged before the read began, and client %d%s did read it",
			b.name(p.newest), p.sighting.Call.Client, b.onPath(p.sighting))
	case (rule == contract.Lost || rule == contract.NotDurable) && p.holds(p.newest):
		return fmt.Sprintf("though %s was acknowledged before the read began", b.name(p.newest))
	}
	return p.Breach.Why
}

// reading begins a summary: "client 3 read zeros from block 7".
func (b *Builder) reading(read *op, block uint64) string {
	if read.Call.Op == formats.Extents {
		return fmt.Sprintf("the allocation map told client %d%s that %s holds zeros", read.Call.Client, b.onPath(read), place(read, block))
	}
	return fmt.Sprintf("client %d%s read %s from %s", read.Call.Client, b.onPath(read), content(read.Saw(block)), place(read, block))
}

func content(saw *contract.Seen) string { return describe.Content(saw.Run, saw.Parts...) }

func place(read *op, block uint64) string {
	if read.Call.Snapshot != 0 {
		return fmt.Sprintf("%s of snapshot %d", describe.Blocks(block, 1), read.Call.Snapshot)
	}
	return describe.Blocks(block, 1)
}

func (b *Builder) name(o *op) string { return describe.Name(formats.ModelBlock, o.Call) + b.onPath(o) }

func (b *Builder) onPath(o *op) string {
	if len(b.Config.Header.Paths) < 2 || o.Call.Snapshot != 0 {
		return ""
	}
	return " on " + describe.PathNumber(o.Call.Path)
}

func errorCode(o *op) string {
	if d := o.Outcome.Detail; d != nil && d.Code != "" {
		return " with " + describe.Value(d.Code)
	}
	return ""
}

func (b *Builder) meantFor(p *proof, origin *op) string {
	words := describe.Blocks(origin.Call.Block, 1)
	if p.Piece.Content == formats.Misplaced && b.Config.Header.Device.BlockBytes > 0 {
		words += ", " + describe.Distance(int64(p.Piece.Other))
	}
	return words
}

func corruption(p *proof, origin *op) string {
	switch {
	case p.Piece.Content == formats.Untouched:
		return "so the read succeeded without delivering the data"
	case p.Piece.Content == formats.Stamped && origin != nil && origin.Outcome.Phase == formats.Fail:
		return "though the write of that value certainly failed"
	case p.Piece.Content == formats.Stamped && origin != nil:
		return "before the write of that value was called"
	case p.holds(p.firstSeen):
		return fmt.Sprintf("which no write wrote, and which differs from the %s that %s", content(p.firstSeen.Saw(p.Block)), hadSeen(p.firstSeen))
	case contract.IsStray(p.Piece):
		return "which is not what any write left there"
	}
	return contract.Foreign.Why
}

func hadSeen(read *op) string {
	if read.Call.Op == formats.Extents {
		return "the allocation map had reported"
	}
	return fmt.Sprintf("client %d had read", read.Call.Client)
}

func instability(p *proof) string {
	for _, other := range []*op{p.restedAt, p.fixedBy, p.firstSeen} {
		if p.holds(other) {
			return fmt.Sprintf("but %s %s, and no write in between explains the change", hadSeen(other), content(other.Saw(p.Block)))
		}
	}
	return contract.ChangedAtRest.Why
}

func (b *Builder) promise(p *proof) string {
	switch {
	case p.holds(p.flush):
		return "covered by " + b.name(p.flush)
	case b.Config.Header.Device.WriteCache:
		return "acknowledged with FUA"
	}
	return "acknowledged by a device that advertises no write cache"
}
