// Package backend is a small storage backend, and its test shows how to test
// one of your own: `go test ./examples/backend`.
package backend

import "sync"

// RAM is a disk in memory.
type RAM struct {
	mu   sync.RWMutex
	data []byte
}

// NewRAM returns a disk of zeros.
func NewRAM(sizeBytes int64) *RAM { return &RAM{data: make([]byte, sizeBytes)} }

// ReadAt reads whole sectors.
func (r *RAM) ReadAt(p []byte, offsetBytes int64) (int, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return copy(p, r.data[offsetBytes:]), nil
}

// WriteAt writes whole sectors.
func (r *RAM) WriteAt(p []byte, offsetBytes int64) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return copy(r.data[offsetBytes:], p), nil
}

// WriteZeroes is optional, as are Discard, Flush and WriteAtFUA. A run sends what the backend has.
func (r *RAM) WriteZeroes(offsetBytes, lengthBytes int64, _ bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.data[offsetBytes:][:lengthBytes])
	return nil
}
