package register

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
)

// Refute looks for a proof that h is illegal without a search, and shrinks it.
func (h History) Refute() (witness History, found bool) {
	h = h.Unambiguous()
	if h.Ordered() {
		return History{}, false
	}
	return h.shrink(func(part History) bool { return !part.Ordered() }), true
}

// Shrink reduces an illegal history until no safe move removes more, or time runs out.
func (h History) Shrink(b *search.Budget) History {
	if witness, found := h.Refute(); found {
		return witness
	}
	return h.shrink(func(part History) bool { return part.illegal(b) })
}

// shrink keeps a read only together with every write that it may have seen.
// Taking reads and unseen writes out of a legal order leaves a legal order, so
// no move can invent a violation.
func (h History) shrink(illegal func(History) bool) History {
	all := newSources(h)
	ops := slices.SortedFunc(slices.Values(h.Ops), byCall)
	kept := ops
	safe := func(part []Op) []Op {
		removed := all.among(slices.DeleteFunc(slices.Clone(kept), func(op Op) bool {
			_, found := slices.BinarySearchFunc(part, op, byCall)
			return found
		}))
		return slices.DeleteFunc(part, func(op Op) bool { return op.Kind == Read && removed.explain(&op) })
	}
	return History{h.Start, search.Reduce(ops, safe, func(part []Op) bool {
		if !illegal(History{h.Start, part}) {
			return false
		}
		kept = part
		return true
	})}
}
