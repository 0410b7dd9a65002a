package linearize

import (
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/internal/reduce"
)

// Shrink reduces an illegal history until no safe move removes more, or ctx ends.
// It asks the quickest judge that can see what is wrong.
func (h History) Shrink(ctx context.Context, b *search.Budget) History {
	if plain := h.Unambiguous(); !plain.Ordered() {
		return plain.shrink(ctx, func(part History) bool { return !part.Ordered() })
	}
	return h.shrink(ctx, func(part History) bool {
		answer := part.explore(ctx)
		return answer == search.Illegal || answer == open && part.illegal(b)
	})
}

// shrink keeps a read only together with every write that it may have seen.
// Taking reads and unseen writes out of a legal order leaves a legal order, so
// no move can invent a violation.
func (h History) shrink(ctx context.Context, illegal func(History) bool) History {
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
	best, _ := reduce.Minimize(ctx, ops, reduce.Test[Op]{Repair: safe, Fails: func(part []Op) bool {
		if !illegal(History{h.Start, part}) {
			return false
		}
		kept = part
		return true
	}})
	return History{h.Start, best}
}
