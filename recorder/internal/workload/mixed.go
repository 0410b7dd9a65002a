package workload

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/stampede/stampede/recorder/internal/drive"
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
	m := &mixed{engine: e, planner: newPlanner(e, s), random: rand.New(rand.NewPCG(s.Seed, 1))}
	m.wake.L = &m.mu
	m.atStake, m.touched = newFootprint(e), m.planner.ground.touched
	for client := range e.Workers() {
		m.idleClients = append(m.idleClients, client)
	}
	return s.run(e, m)
}

// mixed hands the episodes' operations to the workers.
type mixed struct {
	engine *drive.Engine

	mu               sync.Mutex
	wake             sync.Cond
	planner          *planner
	random           *rand.Rand
	touched, atStake *footprint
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
	// ending says that the episode which crashes the target has begun.
	ending, over bool
}

func (m *mixed) play(s *segment) error {
	m.ending, m.over = false, false
	m.planner.enter(s)
	if s.afterPause {
		m.begin(m.planner.burst)
	}
	err := m.engine.Each(func(int) { m.work(s) })
	if err == nil && s.aim != noCrash {
		// The reads after the crash do what was left of these episodes.
		m.ready, m.held, m.playing, m.alone = m.ready[:0], nil, 0, nil
		m.planner.ended(m.planner.timed)
	}
	return err
}

func (m *mixed) work(s *segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		ep, op := m.take(s)
		if ep == nil {
			m.wake.Broadcast()
			return
		}
		client := m.claim(ep)
		m.mu.Unlock()
		more := m.engine.Do(client, op)
		m.mu.Lock()

		m.idleClients = append(m.idleClients, client)
		m.over = m.over || !more
		m.returned(ep)
	}
}

// claim takes an idle client for an episode's next request.
func (m *mixed) claim(ep *episode) int {
	last := len(m.idleClients) - 1
	i := m.random.IntN(last + 1)
	if ep.steady && ep.sent > 1 {
		if same := slices.Index(m.idleClients, ep.client); same >= 0 {
			i = same
		}
	}
	ep.client = m.idleClients[i]
	m.idleClients[i], m.idleClients = m.idleClients[last], m.idleClients[:last]
	return ep.client
}

// take waits for an operation to send. Its episode is nil when the segment is over.
func (m *mixed) take(s *segment) (*episode, drive.Op) {
	for !m.over && len(m.ready) == 0 {
		if m.hasRoom() {
			m.begin(m.planner.anything)
		} else {
			m.wake.Wait()
		}
	}
	if !m.over && !m.ending && !s.take() {
		if m.over = s.aim == noCrash; !m.over {
			m.ending = true
			m.begin(m.planner.finale)
		}
	}
	if m.over {
		return nil, drive.Op{}
	}
	ep := m.ready[0]
	op, more := ep.take()
	if !more {
		m.ready = append(m.ready[:0], m.ready[1:]...)
	}
	if len(m.ready) > 0 || m.hasRoom() {
		m.wake.Signal()
	}
	m.touched.add(op.Span)
	m.atStake.add(op.Span)
	return ep, op
}

func (m *mixed) hasRoom() bool { return m.alone == nil && m.playing < m.planner.mood.episodes }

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

func (m *mixed) returned(ep *episode) {
	switch {
	case !ep.returned():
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

func (m *mixed) readAtStake() error {
	spans := m.atStake.spans()
	m.atStake = newFootprint(m.engine)
	return m.read(spans)
}

func (m *mixed) sweep() error { return m.read(m.touched.spans()) }

func (m *mixed) read(spans []drive.Span) error {
	return readAll(m.engine, int64(len(spans)), func(i int64) drive.Span { return spans[i] })
}
