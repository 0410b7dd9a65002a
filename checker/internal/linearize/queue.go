package linearize

// Ref names an operation inside an Orderer. Refs grow, and 0 names nothing.
type Ref int64

// item is an operation that has returned and waits for its turn.
type item struct {
	Op
	// A write heads a group: itself and the reads that saw it, chained by next.
	next, last Ref
	// groupCall is the latest call in a write's group.
	groupCall int64
	placed    bool
	// chained is set on a read while it belongs to a group.
	chained bool
}

// queue holds items in the order of their returns.
type queue struct {
	items []item
	// base is the Ref of items[0], and head that of the first item whose turn has not come.
	base, head Ref
}

func (q *queue) at(r Ref) *item { return &q.items[r-q.base] }

func (q *queue) end() Ref { return q.base + Ref(len(q.items)) }

func (q *queue) waiting() []item { return q.items[q.head-q.base:] }

// unplaced reports whether r still needs a place in the order.
func (q *queue) unplaced(r Ref) bool { return r >= q.head && !q.at(r).placed }

func (q *queue) push(op *Op) Ref {
	if len(q.items) == cap(q.items) && 2*len(q.waiting()) <= len(q.items) {
		q.items = q.items[:copy(q.items, q.waiting())]
		q.base = q.head
	}
	q.items = append(q.items, item{})
	it := &q.items[len(q.items)-1]
	it.Op, it.groupCall = *op, op.Call
	return q.end() - 1
}

// supply holds the writes of zeros, or the discards, that can still explain a read.
type supply struct {
	// An operation moves from uncalled to ready when the order reaches its call.
	uncalled, ready heap
	// spare holds the calls of those with an unknown outcome, which need no place unless they are used.
	spare heap
}

// best returns the operation called before bound that has to be placed soonest
// anyway. The Ref of a spare is Never. Once an operation was found, bound must not fall.
func (s *supply) best(q *queue, bound int64) (Ref, bool) {
	for s.uncalled.before(bound) {
		r := s.uncalled.pop().ref
		s.ready.push(int64(r), r)
	}
	for len(s.ready) > 0 {
		if r := s.ready[0].ref; q.unplaced(r) {
			return r, true
		}
		s.ready.pop()
	}
	return Never, s.spare.before(bound)
}

func (s *supply) copyFrom(other *supply) {
	s.uncalled.copyFrom(other.uncalled)
	s.ready.copyFrom(other.ready)
	s.spare.copyFrom(other.spare)
}
