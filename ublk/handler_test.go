package ublk

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/stampede/stampede/ublk/internal/abi"
)

// answer is a Backend that gives one answer to everything.
type answer struct {
	n   int
	err error
}

func (a answer) ReadAt([]byte, int64) (int, error)  { return a.n, a.err }
func (a answer) WriteAt([]byte, int64) (int, error) { return a.n, a.err }

func TestResultsForTheKernel(t *testing.T) {
	for _, c := range []struct {
		name    string
		op      uint32
		backend answer
		want    int32
	}{
		{"a whole write", abi.OpWrite, answer{1024, nil}, 1024},
		{"a whole read that reaches the end", abi.OpRead, answer{1024, io.EOF}, 1024},
		{"a short read", abi.OpRead, answer{512, io.EOF}, failed},
		{"a short write", abi.OpWrite, answer{512, nil}, failed},
		{"more than was asked", abi.OpRead, answer{2048, nil}, failed},
		{"a wrapped errno", abi.OpWrite, answer{1024, fmt.Errorf("pool: %w", syscall.ENOSPC)}, -int32(syscall.ENOSPC)},
		{"errno 0", abi.OpWrite, answer{1024, syscall.Errno(0)}, failed},
		{"a plain error", abi.OpRead, answer{0, errors.New("no")}, failed},
		{"a command that was not offered", abi.OpDiscard, answer{}, -int32(syscall.EOPNOTSUPP)},
	} {
		if got := newHandler(c.backend).handle(abi.Request{OpFlags: c.op, Sectors: 2}, make([]byte, 4096)); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
