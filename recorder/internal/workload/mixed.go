package workload

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// Mixed plays short episodes, each built to provoke one kind of bug and then
// to look for its damage. An episode is a series of stages: the operations of
// one stage go out together, and the next stage begins when all have returned.
// So races are made on purpose, and the reads that follow them are at rest,
// where a contract leaves a device no freedom.
//
// Several episodes run side by side. The seed does not fix how they interleave,
// and in a run that ends by the clock, the target's speed shifts the mix.
func Mixed(e *drive.Engine, s Schedule) error {
	m := &mixed{engine: e, depth: s.depth(e), planner: newPlanner(e, s), random: rand.New(rand.NewPCG(s.Seed, 1))}
	m.wake.L = &m.mu
	m.touched[wholeRun] = m.planner.layout.Touched
	for scope, wanted := range map[scope]bool{sinceInterruption: s.interrupts(), duringAction: s.actsUnderLoad(), sinceSnapshot: s.snapshots() > 0} {
		if wanted {
			m.touched[scope] = layout.NewFootprint(e.BlockBytes())
		}
	}
	return s.run(e, m)
}

// mixed hands the episodes' operations to the workers.
type mixed struct {
	engine *drive.Engine
	depth  int

	mu      sync.Mutex
	wake    sync.Cond
	planner *planner
	random  *rand.Rand
	// touched has a footprint for each scope that the run will read back.
	touched [wholeRun + 1]*layout.Footprint
	// ready holds the episodes with operations to send.
	ready   []*episode
	spare   []*episode
	playing int
	// alone, if any, has the target to itself, while the episodes in held wait.
	alone *episode
	held  []*episode
	// A request goes out as any idle client, so that a read often takes
	// another connection than the write before it. A steady episode keeps to one.
	idleClients []int
	// ending says that the episode which interrupts the load has begun.
	ending, over bool
}

func (m *mixed) play(s *segment) error {
	m.ending, m.over = false, false
	m.idleClients = m.idleClients[:0]
	for client := range s.depth {
		m.idleClients = append(m.idleClients, client)
	}
	m.planner.enter(s)
	switch {
	case s.afterPause:
		m.begin(m.planner.burst)
	case s.underLoad():
		m.touched[duringAction].Clear()
		m.begin(m.planner.beginAction)
	}
	err := m.engine.Some(s.depth, func(int) { m.work(s) })
	if err == nil && s.interrupts() {
		// The reads after the interruption do what was left of these episodes.
		m.ready, m.held, m.playing, m.alone = m.ready[:0], nil, 0, nil
		m.planner.ended(m.planner.heavyEpisode)
	}
	return err
}

func (m *mixed) work(s *segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		ep, index := m.take(s)
		if ep == nil {
			m.wake.Broadcast()
			return
		}
		client, op := m.claim(ep), ep.ops[index]
		if !op.Pinned {
			op.Pinned, op.Path = true, ep.path
		}
		m.mu.Unlock()
		more := s.do(client, op)
		m.mu.Lock()

		m.idleClients = append(m.idleClients, client)
		m.over = m.over || !more
		m.returned(ep, index)
	}
}

// claim takes an idle client and a path for an episode's next request.
func (m *mixed) claim(ep *episode) int {
	last := len(m.idleClients) - 1
	i := m.random.IntN(last + 1)
	if ep.steady && ep.sent > 1 {
		if same := slices.Index(m.idleClients, ep.client); same >= 0 {
			i = same
		}
	} else if paths := m.engine.Paths(); paths > 1 {
		// Neighbours in a race never share a path.
		ep.path = (ep.path + 1 + m.random.IntN(paths-1)) % paths
		if ep.inFlight == 1 {
			ep.path = m.random.IntN(paths)
		}
	}
	ep.client = m.idleClients[i]
	m.idleClients[i], m.idleClients = m.idleClients[last], m.idleClients[:last]
	return ep.client
}

// take waits for an operation to send. Its episode is nil when the segment is over.
func (m *mixed) take(s *segment) (_ *episode, index int) {
	for !m.over && len(m.ready) == 0 {
		if m.hasRoom() {
			m.begin(m.planner.anything)
		} else {
			m.wake.Wait()
		}
	}
	if !m.over && !m.ending && !s.take() {
		if m.over = !s.interrupts(); !m.over {
			m.ending = true
			m.begin(m.planner.beforeInterruption)
		}
	}
	if m.over {
		return nil, 0
	}
	ep := m.ready[0]
	index, more := ep.take()
	if !more {
		m.ready = slices.Delete(m.ready, 0, 1)
	}
	if len(m.ready) > 0 || m.hasRoom() {
		m.wake.Signal()
	}
	for _, f := range m.touched {
		if !ep.unwatched {
			f.Add(ep.ops[index].Span)
		}
	}
	return ep, index
}

func (m *mixed) hasRoom() bool { return m.alone == nil && m.playing < m.planner.mix.episodes }

// begin plans an episode, and puts it ahead of the others.
func (m *mixed) begin(plan func()) {
	var ep *episode
	if last := len(m.spare) - 1; last >= 0 {
		ep, m.spare = m.spare[last], m.spare[:last]
	} else {
		ep = new(episode)
	}
	m.playing++
	if m.planner.write(ep, plan); ep.finished() {
		m.retire(ep)
		return
	}
	if ep.solo || m.alone != nil {
		m.alone, m.held, m.ready = ep, append(m.held, m.ready...), m.ready[:0]
	}
	m.ready = slices.Insert(m.ready, 0, ep)
}

func (m *mixed) retire(ep *episode) {
	m.playing--
	if m.alone == ep {
		m.alone, m.held, m.ready = nil, nil, append(m.ready, m.held...)
	}
	m.planner.ended(ep)
	m.spare = append(m.spare, ep)
}

func (m *mixed) returned(ep *episode, index int) {
	switch {
	case !ep.returned(index):
	case ep.finished():
		m.retire(ep)
	case m.alone != nil && m.alone != ep:
		m.held = append(m.held, ep)
	case ep.ends[ep.stage] == ep.sent+1:
		// A lone request goes first, so that a read can follow an acknowledgement at once.
		m.ready = slices.Insert(m.ready, 0, ep)
	default:
		m.ready = append(m.ready, ep)
	}
}

func (m *mixed) readBack(s scope, snapshot int) error {
	const (
		longestBytes = 1 << 20
		// The allocation map is asked about one in so many of the ranges.
		extentsEvery = 8
	)
	p, touched := m.planner, m.touched[s]
	final := s == wholeRun && snapshot == 0
	for n := int64(0); final && n < untouchedPlaces && m.engine.Base().Count > 0; n++ {
		touched.Add(p.untouched(n))
	}
	var ops []drive.Op
	for _, span := range touched.Spans(p.layout.All, min(p.layout.Blocks(longestBytes), m.engine.MaxBlocks(formats.Read))) {
		op := drive.Op{Kind: formats.Read, Span: span, Snapshot: snapshot, Pinned: true, Path: m.random.IntN(m.engine.Paths())}
		if snapshot == 0 && p.offers(formats.Extents) && m.random.IntN(extentsEvery) == 0 {
			ops = append(ops, drive.Op{Kind: formats.Extents, Span: span, Pinned: true, Path: op.Path})
		}
		ops = append(ops, op)
	}
	if final && p.offers(formats.Extents) {
		all := p.layout.All
		ops = append(ops, drive.Op{Kind: formats.Extents, Span: drive.Span{Block: all.Block, Count: min(all.Count, m.engine.MaxBlocks(formats.Extents))}})
	}
	if s != wholeRun {
		touched.Clear()
	}
	return sendAll(m.engine, m.depth, int64(len(ops)), func(i int64) drive.Op { return ops[i] })
}
