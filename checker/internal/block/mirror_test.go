package block

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

// mirror is a correct RAID 1 that never resynchronises. Each write goes to each leg at a moment of its own,
// each leg has its own cache, and a read is served by any leg. A snapshot is one of both legs.
type mirror struct {
	*rand.Rand
	story
	now int
	// legs hold each block's durable content, and then every one since.
	legs   [2][mirrorBlocks][]content
	frozen *[2][mirrorBlocks]content
	flying []*flyingAction
}

const mirrorBlocks = 2

func simulateMirror(rng *rand.Rand) story {
	m := &mirror{Rand: rng}
	m.header = shape{crashes: 1, snapshots: 1, cache: true}.header()
	for block := range uint64(mirrorBlocks) {
		m.blocks = append(m.blocks, block)
		m.legs[0][block], m.legs[1][block] = []content{stamped(0)}, []content{stamped(0)}
	}
	for clients := 1 + m.IntN(3); len(m.actions) < 50 || len(m.flying) > 0; {
		switch m.now += 2; {
		case m.IntN(60) == 0:
			m.crash()
		case m.frozen == nil && len(m.flying) == 0 && m.IntN(10) == 0:
			m.snapshot()
		case len(m.actions) < 50 && m.IntN(clients) >= len(m.flying):
			m.begin()
		case len(m.flying) > 0:
			m.step(m.IntN(len(m.flying)))
		}
	}
	return m.story
}

func (m *mirror) begin() {
	a := &action{op: pick(m.Rand, formats.Write, formats.Write, formats.Read, formats.Read, formats.Read, formats.Flush), call: m.now}
	f := &flyingAction{action: a, left: pick(m.Rand, []uint64{0, 1}, []uint64{1, 0})}
	if a.op != formats.Flush {
		a.block, a.count = m.Uint64N(mirrorBlocks), 1
	}
	if a.op == formats.Write {
		a.value = uint64(m.now)
	} else if a.op == formats.Read && m.frozen != nil {
		a.snapshot = uint16(m.IntN(2))
	}
	m.actions, m.flying = append(m.actions, a), append(m.flying, f)
}

func (m *mirror) step(i int) {
	f := m.flying[i]
	if len(f.left) == 0 {
		f.ret, f.outcome = m.now, formats.OK
		m.flying = slices.Delete(m.flying, i, i+1)
		return
	}
	number := f.left[0]
	leg := &m.legs[number]
	switch f.left = f.left[1:]; {
	case f.op == formats.Write:
		leg[f.block] = append(leg[f.block], stamped(f.value))
	case f.op == formats.Flush:
		for block, versions := range leg {
			leg[block] = versions[len(versions)-1:]
		}
	case f.snapshot != 0:
		f.saw, f.left = []content{m.frozen[number][f.block]}, nil
	default:
		f.saw, f.left = []content{leg[f.block][len(leg[f.block])-1]}, nil
	}
}

// done logs something that takes no time to speak of.
func (m *mirror) done(a action) {
	a.call, a.ret, a.outcome = m.now+2, m.now+4, formats.OK
	m.actions, m.now = append(m.actions, &a), m.now+4
}

func (m *mirror) crash() {
	for _, f := range m.flying {
		m.now += 2
		f.ret, f.outcome, f.saw = m.now, formats.Unknown, nil
	}
	m.flying = nil
	for leg := range m.legs {
		for block, versions := range m.legs[leg] {
			m.legs[leg][block] = []content{pick(m.Rand, versions...)}
		}
	}
	m.done(action{op: formats.Crash, flags: formats.Fenced})
	m.done(action{op: formats.Recover})
}

func (m *mirror) snapshot() {
	m.frozen = new([2][mirrorBlocks]content)
	for leg := range m.legs {
		for block, versions := range m.legs[leg] {
			m.frozen[leg][block] = versions[len(versions)-1]
		}
	}
	m.done(action{op: formats.Action, kind: formats.ActionSnapshot, snapshot: 1})
}

func TestACorrectMirrorIsRelaxedAndSaidToBeStableOnlyIfRegular(t *testing.T) {
	t.Parallel()
	broken := map[string]int{}
	for seed := range uint64(scaled(3000)) {
		s := simulateMirror(rand.New(rand.NewPCG(seed, 7)))
		relaxed, _ := relaxedRules.decide(t, seed, s)
		regular, _ := regularRules.decide(t, seed, s)
		if len(relaxed.Findings) > 0 || relaxedRules.byBruteForce(s).read != nil {
			t.Fatalf("seed %d: a correct mirror was accused: %v\n%v", seed, summaries(relaxed.Findings), s)
		}
		if (relaxed.Stable == "yes") != (len(regular.Findings) == 0) || relaxed.Linearizable != regular.Linearizable {
			t.Fatalf("seed %d: stable %q and linearizable %q, but regular finds %v\n%v", seed, relaxed.Stable, relaxed.Linearizable, summaries(regular.Findings), s)
		}
		for _, f := range regular.Findings {
			broken[f.Rule]++
		}
	}
	if t.Log(broken); broken["unstable"] < scaled(100) || broken["snapshot-changed"] == 0 {
		t.Errorf("the mirror's legs seldom differed: %v", broken)
	}
}
