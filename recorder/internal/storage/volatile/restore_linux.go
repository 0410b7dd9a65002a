package volatile

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// bitset is a sparse set of numbers that are not negative.
type bitset map[int64]uint64

func (b bitset) has(n int64) bool { return b[n/64]>>(n%64)&1 != 0 }

func (b bitset) add(n int64) { b[n/64] |= 1 << (n % 64) }

func (b bitset) remove(n int64) { b[n/64] &^= 1 << (n % 64) }

// restorer puts old content back into a file, and keeps the first error.
type restorer struct {
	fd int
	// size is the one that the file ends up with.
	size int64
	// holes holds the pages that are yet to be punched. Punching is slow, so neighbours wait for each other.
	holes bitset
	wrote bool
	err   error
}

func (r *restorer) write(p []byte, offset int64) {
	if offset >= r.size {
		return
	}
	end := offset + int64(len(p))
	for page := offset / pageBytes; page*pageBytes < end; page++ {
		if r.holes.has(page) {
			r.holes.remove(page)
			r.punchNow(page*pageBytes, (page+1)*pageBytes)
		}
	}
	r.writeNow(p, offset)
}

func (r *restorer) writeNow(p []byte, offset int64) {
	n, err := unix.Pwrite(r.fd, p, offset)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	r.wrote, r.err = true, cmp.Or(r.err, err)
}

func (r *restorer) punch(from, to int64) {
	if from >= r.size {
		return
	}
	if from%pageBytes != 0 || to%pageBytes != 0 {
		r.punchNow(from, to)
		return
	}
	for page := from / pageBytes; page < to/pageBytes; page++ {
		r.holes.add(page)
	}
}

func (r *restorer) punchNow(from, to int64) {
	if from == to {
		return
	}
	err := unix.Fallocate(r.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, from, to-from)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		r.err = cmp.Or(r.err, err)
		return
	}
	for ; from < to; from += chunkBytes {
		r.writeNow(zeros[:min(to-from, chunkBytes)], from)
	}
}

// finish is given the size that the file had before.
func (r *restorer) finish(sizeBefore int64) error {
	var from, to int64
	for _, word := range slices.Sorted(maps.Keys(r.holes)) {
		for page := word * 64; page < (word+1)*64; page++ {
			if !r.holes.has(page) {
				continue
			}
			if page*pageBytes != to {
				r.punchNow(from, to)
				from = page * pageBytes
			}
			to = (page + 1) * pageBytes
		}
	}
	if r.punchNow(from, to); r.wrote || r.size != sizeBefore {
		return cmp.Or(r.err, unix.Ftruncate(r.fd, r.size))
	}
	return r.err
}
