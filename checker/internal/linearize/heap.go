package linearize

// heap yields the Ref with the least key first.
// Unlike container/heap it allocates nothing for an element.
type heap []keyed

type keyed struct {
	key int64
	ref Ref
}

func (h *heap) push(key int64, ref Ref) {
	*h = append(*h, keyed{key, ref})
	for s, i := *h, len(*h)-1; i > 0 && s[i].key < s[(i-1)/2].key; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

// before reports whether the least key is below bound.
func (h heap) before(bound int64) bool { return len(h) > 0 && h[0].key < bound }

func (h *heap) pop() keyed {
	s := *h
	top, last := s[0], len(s)-1
	s[0], s = s[last], s[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && s[child+1].key < s[child].key {
			child++
		}
		if s[i].key <= s[child].key {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
	return top
}

func (h *heap) copyFrom(other heap) { *h = append((*h)[:0], other...) }
