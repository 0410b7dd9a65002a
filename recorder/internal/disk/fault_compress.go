package disk

// Faults of a store that compresses chunks, or keeps only a note of those that are one word repeated.

import (
	"bytes"
	"encoding/binary"
	"sync"
)

const wordBytes = 8

// packedBytes is a chunk's length under run-length coding: a word that repeats the one before takes one bit.
func packedBytes(chunk []byte) int {
	repeats := 0
	for at := wordBytes; at < len(chunk); at += wordBytes {
		if binary.LittleEndian.Uint64(chunk[at:]) == binary.LittleEndian.Uint64(chunk[at-wordBytes:]) {
			repeats++
		}
	}
	return len(chunk) - repeats*wordBytes + repeats/8
}

// inspecting returns a layer that hands each chunk that has been changed to inspect, whole and under one lock.
func (in *injector) inspecting(below layer, inspect func(chunk []byte, startBytes int64) error) layer {
	var mu sync.Mutex
	chunk := make([]byte, in.chunkBytes)
	return in.byChunk(below, func(r request) error {
		mu.Lock()
		defer mu.Unlock()
		if err := below(r); err != nil || !r.modifies() {
			return err
		}
		if err := below(reading(chunk, in.chunkStart(r))); err != nil {
			return err
		}
		return inspect(chunk, in.chunkStart(r))
	})
}

// compressOverrun packs neighbours that shrink to under half into slots of their
// first length. One that needs more when it is rewritten runs into the next.
func compressOverrun(in *injector, below layer) layer {
	slots := map[int64]int{}
	return in.inspecting(below, func(chunk []byte, start int64) error {
		slot, need, next := slots[start], packedBytes(chunk), start+in.chunkBytes
		if delete(slots, start); need >= len(chunk)/2 || allZero(chunk) {
			return nil
		}
		if slots[start] = need; slot == 0 || need <= slot || slots[next] == 0 || !in.due() {
			return nil
		}
		in.fire()
		return below(writing(chunk[len(chunk)-minSectorBytes:], next))
	})
}

// compressBarely stores a chunk compressed whenever that is shorter, and forgets that a header has to fit too.
func compressBarely(in *injector, below layer) layer {
	return in.inspecting(below, func(chunk []byte, start int64) error {
		headerBytes := len(chunk) / 32
		if saved := len(chunk) - packedBytes(chunk); saved == 0 || saved >= headerBytes || !in.due() {
			return nil
		}
		in.fire()
		clear(chunk[len(chunk)-headerBytes:])
		return below(writing(chunk, start))
	})
}

// detecting returns a layer in which misread may turn a chunk into what a faulty test takes it for, and reports whether it did.
func (in *injector) detecting(below layer, misread func(chunk []byte) bool) layer {
	return in.inspecting(below, func(chunk []byte, start int64) error {
		if !misread(chunk) || !in.due() {
			return nil
		}
		in.fire()
		return below(writing(chunk, start))
	})
}

// repeatsEvery reports whether p is its first few bytes over and over.
func repeatsEvery(p []byte, periodBytes int) bool {
	return bytes.Equal(p[periodBytes:], p[:len(p)-periodBytes])
}

// fillTail looks for zeros in all but the last byte of a chunk.
func fillTail(in *injector, below layer) layer {
	return in.detecting(below, func(chunk []byte) bool {
		last := len(chunk) - 1
		misread := chunk[last] != 0 && allZero(chunk[:last])
		chunk[last] = 0
		return misread
	})
}

// fillByte looks for zeros by comparing each byte with the next, and never looks at the first.
func fillByte(in *injector, below layer) layer {
	return in.detecting(below, func(chunk []byte) bool {
		misread := chunk[0] != 0 && repeatsEvery(chunk, 1)
		clear(chunk)
		return misread
	})
}

// fillWord finds a repeated word of 8 bytes, and keeps 4 of them.
func fillWord(in *injector, below layer) layer {
	return in.detecting(below, func(chunk []byte) bool {
		if !repeatsEvery(chunk, wordBytes) || repeatsEvery(chunk, wordBytes/2) {
			return false
		}
		copy(chunk, bytes.Repeat(chunk[:wordBytes/2], 2*len(chunk)/wordBytes))
		return true
	})
}
