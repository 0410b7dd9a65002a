package workload

// How a shape adds operations and stages to its episode.

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	// Cost stands for the target's time. A request costs 1, and 1 more for
	// each costBytes of data, or each costRangeBytes of a range without data.
	costBytes      = 32 << 10
	costRangeBytes = 512 << 10
	// blankBytes is the most that a write of zeros erases in place of a command.
	blankBytes = 256 << 10
	// maxPieces keeps one operation from filling the run of a target that takes only tiny requests.
	maxPieces = 64
)

func (p *planner) offers(kind formats.Op) bool { return p.engine.MaxBlocks(kind) > 0 }

// add puts an operation into the current stage: as much of it as lies in the
// range and fits into maxPieces requests of the target's longest.
func (p *planner) add(kind formats.Op, flags formats.Flags, s drive.Span) {
	if s = s.Within(p.layout.All); s.Count == 0 || !p.offers(kind) {
		return
	}
	s.Count = min(s.Count, maxPieces*p.engine.MaxBlocks(kind))
	unitBytes := float64(costBytes)
	if kind != formats.Read && kind != formats.Write {
		unitBytes = costRangeBytes
	}
	p.cost += float64(s.Count*p.engine.BlockBytes()) / unitBytes
	if kind == formats.Discard {
		p.discarded = append(p.discarded, s)
	}
	for limit := p.engine.MaxBlocks(kind); s.Count > 0; s = drive.Between(s.Block+limit, s.End()) {
		piece := drive.Span{Block: s.Block, Count: min(s.Count, limit)}
		op := drive.Op{Kind: kind, Flags: p.engine.OfferedFlags(kind, flags), Span: piece}
		if kind == formats.Write {
			op.Data = p.anyData()
		}
		p.push(op)
	}
}

func (p *planner) push(op drive.Op) {
	p.episode.ops = append(p.episode.ops, op)
	p.kinds, p.flags = p.kinds|1<<op.Kind, p.flags|op.Flags
	p.cost++
}

func (p *planner) read(s drive.Span) { p.add(formats.Read, 0, s) }

func (p *planner) store(s drive.Span) {
	var flags formats.Flags
	if p.chance(p.mix.fua) {
		flags = formats.FUA
	}
	p.add(formats.Write, flags, s)
}

// zero adds a write-zeroes, which may or may not be allowed to unmap.
func (p *planner) zero(flags formats.Flags, s drive.Span) {
	p.add(formats.Zero, flags|pick(p.random, 0, formats.NoUnmap), s)
}

// blank adds a write whose data is zeros, which a server may detect and treat as a write-zeroes.
func (p *planner) blank(flags formats.Flags, s drive.Span) {
	ops := p.since(func() { p.add(formats.Write, flags, s) })
	for i := range ops {
		ops[i].Blank = true
	}
}

// change adds a write, or as the mix has it zeros, a discard or repeated data.
func (p *planner) change(s drive.Span) {
	switch {
	case p.chance(p.mix.zero / 4):
		p.blank(0, s)
	case p.chance(p.mix.zero) && p.offers(formats.Zero):
		p.zero(0, s)
	case p.chance(p.mix.discard) && p.offers(formats.Discard):
		p.add(formats.Discard, 0, s)
	case p.chance(p.mix.repeated):
		p.storeData(p.repeatedData(), s)
	default:
		p.store(s)
	}
}

// erase adds a write-zeroes of either kind or a discard, whichever the target has, or at times a blank write.
func (p *planner) erase(s drive.Span) {
	switch {
	case s.Count <= p.layout.Blocks(blankBytes) && p.chance(0.1):
		p.blank(0, s)
	case p.offers(formats.Discard) && (p.chance(0.25) || !p.offers(formats.Zero)):
		p.add(formats.Discard, 0, s)
	default:
		p.zero(0, s)
	}
}

// unmap asks the target to free s, which makes it cold again.
func (p *planner) unmap(s drive.Span) {
	if p.offers(formats.Zero) {
		p.add(formats.Zero, 0, s)
	} else {
		p.add(formats.Discard, 0, s)
	}
}

func (p *planner) flush() {
	if p.engine.Info().Flush {
		p.push(drive.Op{Kind: formats.Flush})
	}
}

// stage returns the operations added since the last stage ended.
func (p *planner) stage() []drive.Op {
	if n := len(p.episode.ends); n > 0 {
		return p.episode.ops[p.episode.ends[n-1]:]
	}
	return p.episode.ops
}

// then ends the stage.
func (p *planner) then() {
	if len(p.stage()) > 0 {
		p.episode.ends = append(p.episode.ends, len(p.episode.ops))
	}
}

// race ends a stage of changes. They go out in random order, now and then with a flush among them.
func (p *planner) race() {
	if p.chance(p.mix.flush) {
		p.flush()
	}
	p.shuffle(p.stage())
	p.then()
}

func (p *planner) shuffle(ops []drive.Op) {
	p.random.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
}

// verify adds a stage that reads s. Now and then the allocation map is asked first, since a read might put it right.
func (p *planner) verify(s drive.Span) {
	if p.chance(p.mix.extents) {
		// A part may begin in the middle of a chunk.
		p.add(formats.Extents, 0, pick(p.random, s, p.part(s, s.Count), drive.Between(p.part(s, 1).Block, s.End())))
		p.then()
	}
	p.read(s)
	p.then()
}

// since returns the operations that plan adds.
func (p *planner) since(plan func()) []drive.Op {
	first := len(p.episode.ops)
	plan()
	return p.episode.ops[first:]
}

// onPath sends the operations that plan adds on one path, modulo their number.
func (p *planner) onPath(path int, plan func()) {
	ops := p.since(plan)
	for i := range ops {
		ops[i].Pinned, ops[i].Path = true, path
	}
}

// thenAct begins the segment's action as soon as one of the operations that plan adds has returned.
func (p *planner) thenAct(plan func()) {
	ops := p.since(plan)
	for i := range ops {
		ops[i].Then = p.segment.action
	}
}
