package scan

import (
	"slices"
	"unsafe"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/linearize"
)

// A page is what goes to one shard. The first blocks are a page each, so that
// a run on a few blocks still spreads over the cores.
const (
	lonePages  = 64
	pageBlocks = 1024
)

// pageOf returns the number of a block's page, and the block after that page.
func pageOf(block uint64) (number, end uint64) {
	if block < lonePages {
		return block, block + 1
	}
	return lonePages + block/pageBlocks, (block/pageBlocks + 1) * pageBlocks
}

// Span is the blocks from Start up to End.
type Span struct{ Start, End uint64 }

func (s Span) blocks() int64 { return int64(s.End - s.Start) }

// extent is a range of blocks that have had the same history, and so share a
// state. It reaches to the next extent. Blocks never touched have no state.
type extent struct {
	start uint64
	state *extentState
}

type extentState struct {
	busy *activity
	// chargedBytes is what the memory account holds against the state.
	chargedBytes int64
	extentFacts
	contract.Block
}

type extentFacts struct {
	// register is the content in the linearization, while there is no Orderer.
	register linearize.State
	// guessed says that a discard or unknown content may have misled the Orderer.
	guessed bool
	// unordered says that the extent is on the list for a search.
	unordered bool
	// touched says that a request other than a query of the map reached it, and filled that a Write did.
	touched, filled bool
}

// activity is what an extent needs only while operations overlap on it, or their order is still open.
type activity struct {
	requests contract.Requests
	ordering bool
	// chargedBytes is what the memory account holds against the activity.
	chargedBytes int64
	order        linearize.Orderer
}

// page is a list of extents, ended by an empty one.
type page []extent

// extentMap is the pages of one shard.
type extentMap struct {
	lone  [lonePages]page
	pages map[uint64]*page
	// spare and idle hold what is out of use, for its memory.
	spare []*extentState
	idle  []*activity
}

func (m *extentMap) page(block uint64) *page {
	number, end := pageOf(block)
	if number < lonePages {
		if m.lone[number] == nil {
			m.lone[number] = page{{start: block}, {start: end}}
		}
		return &m.lone[number]
	}
	p := m.pages[number]
	if p == nil {
		if m.pages == nil {
			m.pages = map[uint64]*page{}
		}
		p = &page{{start: end - pageBlocks}, {start: end}}
		m.pages[number] = p
	}
	return p
}

// find returns the index of the extent that holds block.
func (p page) find(block uint64) int {
	low, high := 0, len(p)-1
	for high-low > 1 {
		if middle := (low + high) / 2; p[middle].start <= block {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// each visits every extent that has a state.
func (m *extentMap) each(visit func(x *extentState, at Span)) {
	walk := func(p page) {
		for i, e := range p {
			if e.state != nil {
				visit(e.state, Span{e.start, p[i+1].start})
			}
		}
	}
	for _, p := range &m.lone {
		walk(p)
	}
	for _, p := range m.pages {
		walk(*p)
	}
}

func reuse[T any](free *[]*T) *T {
	n := len(*free) - 1
	if n < 0 {
		return new(T)
	}
	item := (*free)[n]
	*free = (*free)[:n]
	return item
}

func (m *extentMap) activate(x *extentState) {
	x.busy = reuse(&m.idle)
	x.Requests = &x.busy.requests
}

func (m *extentMap) deactivate(x *extentState) {
	// A large one could end up for good on a cold extent.
	const maxRequestBytes = 1 << 10
	if x.Requests.HeldBytes() > maxRequestBytes {
		*x.busy = activity{chargedBytes: x.busy.chargedBytes}
	}
	m.idle = append(m.idle, x.busy)
	x.busy, x.Requests = nil, nil
}

// untouched returns the state of blocks that nothing has touched.
func (s *shard) untouched() *extentState {
	x := reuse(&s.spare)
	x.Reset(s.volume)
	if x.extentFacts = (extentFacts{}); s.Used() {
		x.register, x.guessed = linearize.State{Holds: linearize.Old}, true
	}
	return x
}

// cut ends extent i at block, which lies within it.
func (s *shard) cut(p *page, i int, block uint64) {
	rest := extent{start: block}
	if old := (*p)[i].state; old != nil {
		x := reuse(&s.spare)
		x.CopyFrom(&old.Block)
		if x.extentFacts = old.extentFacts; old.busy != nil {
			s.activate(x)
			x.Requests.CopyFrom(old.Requests)
			if x.busy.ordering = old.busy.ordering; x.busy.ordering {
				x.busy.order.CopyFrom(&old.busy.order)
			}
		}
		s.charge(x)
		rest.state = x
	}
	*p = slices.Insert(*p, i+1, rest)
}

// join merges the neighbours among extents from to to that have become alike.
func (s *shard) join(p *page, from, to int) {
	extents, kept := *p, from
	for _, e := range extents[from+1 : to] {
		x, before := e.state, extents[kept].state
		if x.busy == nil && before.busy == nil && x.extentFacts == before.extentFacts && x.Alike(&before.Block) {
			s.spare = append(s.spare, x)
			continue
		}
		kept++
		extents[kept] = e
	}
	*p = slices.Delete(extents, kept+1, to)
}

// charge accounts for an extent's growth. States and activities are used again, not freed, so each keeps its charge.
func (s *shard) charge(x *extentState) {
	sizeBytes := int64(unsafe.Sizeof(*x)) + x.HeldBytes()
	moreBytes := sizeBytes - x.chargedBytes
	if x.chargedBytes = sizeBytes; x.busy != nil {
		a := x.busy
		sizeBytes = int64(unsafe.Sizeof(*a)) + a.requests.HeldBytes() + a.order.HeldBytes()
		moreBytes, a.chargedBytes = moreBytes+sizeBytes-a.chargedBytes, sizeBytes
	}
	if moreBytes != 0 {
		s.roomBytes.Add(-moreBytes)
	}
}
