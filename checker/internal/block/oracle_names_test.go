package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// names follows the table of findings in docs/contracts.md, for a read with some pieces that no candidate explains.
func (b *bruteForce) names(r *action, candidates []*action, wrong content) []string {
	if others := slices.DeleteFunc(slices.Clone(wrong), isStray); len(others) > 0 {
		wrong = others
	}
	firstDue := b.initial.op == 0 && slices.Contains(candidates, b.initial)
	some := func(is func(formats.Run) bool) bool { return slices.ContainsFunc(wrong, is) }
	wasFirst := func(p formats.Run) bool {
		if b.header.Has(formats.FeatureBase) {
			return p.Content == formats.Base
		}
		return b.initial.op == 0 && p.Content == formats.OtherRun || slices.Equal(b.known, content{p})
	}
	mixed := len(r.saw[b.block-r.block]) > 1
	switch {
	case firstDue && b.header.Has(formats.FeatureBase) && some(b.mayPredate):
		return []string{"wrong-base"}
	case some(func(p formats.Run) bool { return p.Content == formats.Misplaced }):
		return []string{"misdirected"}
	case some(func(p formats.Run) bool { return p.Content != formats.Stamped && (firstDue || !wasFirst(p)) }):
		return []string{"corrupt"}
	case mixed:
		return []string{"torn"}
	case firstDue && b.mayPredate(wrong[0]):
		return []string{"unstable"}
	}
	if name := b.phantom(wrong[0], r.ret); name != nil {
		return name
	}
	names := b.missed(r, wrong[0])
	if !b.header.Has(formats.FeatureBase) && wrong[0].Content == formats.Garbage {
		// Once a write has been read back, the hash of first content may be forgotten.
		names = append(names, "corrupt")
	}
	return names
}

// phantom names a stamp that no write had been called to put in the block by some time.
func (b *bruteForce) phantom(piece formats.Run, by int) []string {
	wroteIt := func(w *action) bool { return w.op == formats.Write && wrote(w, piece) && w.call < by }
	switch {
	case piece.Content != formats.Stamped || b.initial.op == 0 && b.mayPredate(piece) || piece.Value == 0 || slices.ContainsFunc(b.writes, wroteIt):
		return nil
	case b.header.RunID == "" || formats.Stamp(piece.Value).Repeated():
		// Where values repeat, any write of this one may be cited.
		return []string{"misdirected", "corrupt"}
	case slices.ContainsFunc(b.actions, func(w *action) bool { return wroteIt(w) && !w.covers(b.block) }):
		return []string{"misdirected"}
	}
	return []string{"corrupt"}
}

// missed names a read of older data.
func (b *bruteForce) missed(r *action, piece formats.Run) []string {
	newest := b.newest(r)
	if b.outageIn(newest.call, r.ret) {
		// If it may have survived as far as promises go, it is at fault only because of what another read saw.
		fixed := b.ruledOut
		b.ruledOut = nil
		defer func() { b.ruledOut = fixed }()
		if len(b.sources(r, b.candidates(r.call, r.ret, false), piece)) > 0 {
			return []string{"unstable"}
		}
		if len(fixed) > 0 {
			return []string{"not-durable", "unstable"}
		}
		return []string{"not-durable"}
	}
	sawNewest := func(other *action) bool {
		return other != r && other.op == formats.Read && slices.Equal(other.saw[b.block-other.block].plain(), stamped(newest.value))
	}
	switch {
	case !slices.ContainsFunc(b.reads, sawNewest):
		return []string{"lost"}
	case newest.op != formats.Discard && !slices.ContainsFunc(b.actions, func(w *action) bool { return w.changes() && w.covers(b.block) && w.call > newest.call }) &&
		slices.ContainsFunc(b.reads, func(other *action) bool { return sawNewest(other) && other.call > newest.ret }):
		return []string{"stale"}
	}
	return []string{"lost", "stale"}
}
