package counter

const (
	// pageBits is the logarithm of the totals in one page.
	pageBits = 9
	// keptPages are kept below the floor too, so that a total repeated after a crash is still recognised.
	keptPages = 1 << 11
)

// totalSet holds the totals that increments returned. It is a sparse bitmap,
// since a healthy counter returns nearly every number once.
type totalSet struct {
	pages map[int64]*[1 << pageBits / 64]uint64
	// kept counts the pages that the last forget left.
	kept int
}

// add reports whether total is new.
func (s *totalSet) add(total int64) bool {
	page := s.pages[total>>pageBits]
	if page == nil {
		if s.pages == nil {
			s.pages = map[int64]*[1 << pageBits / 64]uint64{}
		}
		page = new([1 << pageBits / 64]uint64)
		s.pages[total>>pageBits] = page
	}
	word, bit := &page[total&(1<<pageBits-1)/64], uint64(1)<<(total&63)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}

// oversized says when forget is worth its cost.
func (s *totalSet) oversized() bool { return len(s.pages) > 2*max(s.kept, keptPages) }

// forget drops totals far below floor, a value seen before every open call
// began. To return one of them again breaks another rule, so only the name of
// the finding can change, never the verdict.
func (s *totalSet) forget(floor int64) {
	for number := range s.pages {
		if number < floor>>pageBits-keptPages {
			delete(s.pages, number)
		}
	}
	s.kept = len(s.pages)
}
