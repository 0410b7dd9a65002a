package scan

import "math/bits"

// IDSet is a set of operations or stamps, at about a bit each where it is dense. The nil IDSet is empty.
type IDSet map[uint64]uint64

// Has reports whether id is in the set.
func (s IDSet) Has(id uint64) bool { return len(s) > 0 && s[id/64]>>(id%64)&1 != 0 }

// Add puts id in the set.
func (s *IDSet) Add(id uint64) { s.addWord(id/64, 1<<(id%64)) }

func (s *IDSet) addWord(word, members uint64) {
	if *s == nil {
		*s = IDSet{}
	}
	(*s)[word] |= members
}

func (s *IDSet) merge(other IDSet) {
	for word, members := range other {
		s.addWord(word, members)
	}
}

// Size counts the members.
func (s IDSet) Size() (n int64) {
	for _, members := range s {
		n += int64(bits.OnesCount64(members))
	}
	return n
}
