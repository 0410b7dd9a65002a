package fusefs

import (
	"bytes"
	"sync/atomic"
)

// Usage is the evidence that the volume's data goes through the folder. It outlives a mount.
type Usage struct {
	// DataBytes counts what the server wrote that looks random. A run's data does, also once it is
	// compressed or encrypted, while logs, maps and headers do not.
	DataBytes atomic.Int64
	// Syncs counts the server's successful syncs and synchronous writes.
	Syncs atomic.Int64
	// StrangersChanges counts the changes of processes that the run did not start.
	StrangersChanges atomic.Int64
}

// A sample of random bytes has 162 different values, give or take 5, and one of text at most 100.
const (
	sampleBytes     = 256
	minRandomValues = 128
)

// randomBytes judges each sector by a sample.
func randomBytes(p []byte) (n int64) {
	for ; len(p) >= sampleBytes; p = p[min(sectorBytes, len(p)):] {
		var seen [256]byte
		for _, b := range p[:sampleBytes] {
			seen[b] = 1
		}
		if bytes.Count(seen[:], []byte{1}) >= minRandomValues {
			n += int64(min(sectorBytes, len(p)))
		}
	}
	return n
}
