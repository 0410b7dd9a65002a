package block

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

var (
	fill = uint64(formats.Fill.Stamp(0, 0xffffffff))
	// Of sparse data with a period of 8 KiB, some of a story's blocks hold the byte and some zeros. With 512 bytes, all hold it.
	anonymous = []uint64{fill, uint64(formats.Fill.Stamp(1, 7)), uint64(formats.Sparse.Stamp(4, 9)), uint64(formats.Sparse.Stamp(12, 511))}
	// sliver is one byte of a write among zeros, which passes for sparse data.
	sliver   = formats.Run{Value: uint64(formats.Sparse.Stamp(24, 0))}
	repeated = append([]uint64{uint64(formats.ShortCopy.Stamp(0, 1)), uint64(formats.LongCopy.Stamp(9, 1))}, anonymous...)
)

func isAnonymous(piece formats.Run) bool {
	return (piece.Content == formats.Stamped || piece.Content == formats.Base) && formats.Stamp(piece.Value).Anonymous()
}

func isSparse(value uint64) bool { return formats.Stamp(value).Pattern() == formats.Sparse }

// valueIn is what a write leaves in a block.
func (s story) valueIn(value, block uint64) uint64 {
	of, size := formats.Stamp(value), uint64(s.header.Device.BlockBytes)
	if isSparse(value) && of.PeriodBytes() > size && block*size%of.PeriodBytes() != of.Number()/size*size {
		return 0
	}
	return value
}

// unnamed is a block of anonymous data, taken for unknown data.
func (c content) unnamed() content {
	if !isAnonymous(c[0]) {
		return c
	}
	return content{formats.Stamp(c[0].Value).Unnamed(0)}
}

// tornHash is the least hash of a tear in which nothing can be named.
const tornHash = 1 << 20

// tear is mix for blocks that may be anonymous, of which only unknown data or zeros then show.
func (d *device) tear(block uint64, a, b content) content {
	if slices.Equal(a.plain(), b.plain()) || !isAnonymous(a[0]) && !isAnonymous(b[0]) {
		return mix(a, b)
	}
	partOf := func(c content) content {
		switch {
		case !isAnonymous(c[0]):
			return c
		case isSparse(c[0].Value) && d.chance(70):
			return stamped(0)
		}
		return content{{Content: formats.Garbage, Other: pick[uint64](d.Rand, 0, 3)}}
	}
	x, y := partOf(a), partOf(b)
	switch mixed := mix(x, y); {
	case len(mixed) > 1:
		return mixed
	case slices.Equal(x.plain(), stamped(0)) && slices.Equal(y.plain(), stamped(0)):
		return d.logged(block, stamped(0))
	}
	return content{{Content: formats.Garbage, Value: tornHash + d.Uint64N(1000)}}
}

// mayBeTornFrom reports whether a piece can be what shows of an anonymous write that is mixed with some other content.
func mayBeTornFrom(w *action, piece formats.Run, among []*action) bool {
	other := slices.ContainsFunc(among, func(o *action) bool { return o.value != w.value })
	return other && formats.Stamp(w.value).Anonymous() && (piece.Content == formats.Garbage || piece == formats.Run{} && isSparse(w.value))
}

// judged is what a read saw, with anonymous data taken for unknown data unless one of the candidates wrote it.
func (b *bruteForce) judged(r *action, candidates []*action) content {
	saw := r.saw[b.block-r.block]
	if slices.ContainsFunc(candidates, func(w *action) bool { return wrote(w, saw.plain()[0]) }) {
		return saw
	}
	return saw.unnamed()
}

// isVague reports whether an anonymous candidate may have a part in what was seen, which then proves nothing.
func isVague(saw content, candidates []*action) bool {
	return slices.ContainsFunc(candidates, func(w *action) bool { return formats.Stamp(w.value).Anonymous() }) &&
		slices.ContainsFunc(saw, func(p formats.Run) bool { return p.Content != formats.Stamped || p.Value == 0 || isAnonymous(p) })
}

func patternShape(rng *rand.Rand) shape {
	sh := realistic(rng, pick(rng, smallShape, smallShape, crashShape, snapshotShape)(rng))
	sh.values, sh.patterns, sh.unknown, sh.ties = 0, pick(rng, 30, 70), 0, false
	return sh
}

func TestPatternsAgreeWithBruteForce(t *testing.T) {
	agree(t, spoiled(patternShape), "lost", "stale", "corrupt", "not-durable", "snapshot-lost")
}

func TestPatternsNeverHaveACorrectDeviceAccused(t *testing.T) {
	t.Parallel()
	for seed := range uint64(scaled(3000)) {
		rng := rand.New(rand.NewPCG(seed, 8))
		sh, way := patternShape(rng), pick(rng, stampOrder, searchAll, regularRules)
		sh.ops, sh.unknown, sh.zeros, sh.tears = 2*sh.ops, pick(rng, 0, 15), pick(rng, 0, 20), way == regularRules
		s := simulate(seed, sh)
		if r, _ := way.decide(t, seed, s); len(r.Findings) > 0 {
			t.Fatalf("seed %d, %+v: %v\n%v", seed, way, summaries(r.Findings), s)
		}
	}
}

func TestAnonymousDataIsNoEvidenceOfAWrite(t *testing.T) {
	s := story{header: shape{patterns: 1, used: true}.header(), actions: []*action{
		{op: formats.Write, count: 1, value: fill, call: 1, ret: 2, outcome: formats.OK},
		{op: formats.Read, count: 1, saw: []content{stamped(fill)}, call: 3, ret: 4, outcome: formats.OK},
	}}
	if r, _ := regularRules.decide(t, 0, s); len(r.Findings) > 0 || len(r.Reasons) == 0 {
		t.Errorf("a device that has always held the fill would pass: %+v", r)
	}
}
