// Package frame splits a stream into checksummed zstd frames (RFC 8878).
//
// A streaming decoder hands out data before it has seen the checksum. Here a
// frame is found by its block headers, and then verified whole.
package frame

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// MaxBytes bounds a frame, both as stored and once decompressed.
const MaxBytes = 24 << 20

// Magic opens every frame.
const Magic = "\x28\xb5\x2f\xfd"

const (
	checksumFlag      = 1 << 2
	singleSegmentFlag = 1 << 5
	rleBlock          = 1
	checksumBytes     = 4
)

var errTooLarge = fmt.Errorf("it is over the limit of %d MiB", MaxBytes>>20)

// Read appends the next stored frame to buf[:0]. It returns io.EOF between
// frames and io.ErrUnexpectedEOF inside one.
func Read(r *bufio.Reader, buf []byte) ([]byte, error) {
	start, err := r.Peek(len(Magic))
	if len(start) == 0 {
		return nil, err
	}
	if !bytes.HasPrefix([]byte(Magic), start) {
		return nil, errors.New("it is not a zstd frame")
	}
	s := scanner{r: r, frame: buf[:0]}
	descriptor := s.take(len(Magic) + 1)[len(Magic)]
	if s.err == nil && descriptor&checksumFlag == 0 {
		return nil, errors.New("it has no checksum")
	}
	s.take(headerBytes(descriptor))
	for last := false; !last && s.err == nil; {
		h := s.take(3)
		block := int(h[0]) | int(h[1])<<8 | int(h[2])<<16
		last = block&1 != 0
		if block>>1&3 == rleBlock {
			s.take(1)
		} else {
			s.take(block >> 3)
		}
	}
	s.take(checksumBytes)
	return s.frame, s.err
}

// Large reports whether a frame may take more than a quarter of MaxBytes, stored or decompressed.
func Large(frame []byte) bool {
	var h zstd.Header
	return h.Decode(frame) != nil || !h.HasFCS || max(h.FrameContentSize, uint64(len(frame))) > MaxBytes/4
}

// headerBytes is the length of the frame header after its descriptor.
func headerBytes(descriptor byte) int {
	dictionary := [...]int{0, 1, 2, 4}[descriptor&3]
	size := [...]int{0, 2, 4, 8}[descriptor>>6]
	if descriptor&singleSegmentFlag != 0 {
		return dictionary + max(size, 1)
	}
	return 1 + dictionary + size
}

type scanner struct {
	r     io.Reader
	frame []byte
	err   error
}

// take reads n more bytes, which are meaningless once err is set.
func (s *scanner) take(n int) []byte {
	at := len(s.frame)
	if at+n > cap(s.frame) {
		s.frame = slices.Grow(s.frame, max(n, min(at, MaxBytes-at)))
	}
	s.frame = s.frame[:at+n]
	switch {
	case s.err != nil:
	case len(s.frame) > MaxBytes:
		s.err = errTooLarge
	default:
		if _, s.err = io.ReadFull(s.r, s.frame[at:]); errors.Is(s.err, io.EOF) {
			s.err = io.ErrUnexpectedEOF
		}
	}
	return s.frame[at:]
}

// Decoder verifies and decompresses frames, one at a time.
type Decoder struct {
	zstd *zstd.Decoder
	buf  []byte
}

// Decode returns the frame's content, which is valid until the next call.
func (d *Decoder) Decode(frame []byte) (content []byte, err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBytes))
		if err != nil {
			return nil, err
		}
	}
	d.buf, err = d.zstd.DecodeAll(frame, d.buf[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errTooLarge
	}
	return d.buf, err
}

// Encoder makes frames, one at a time.
type Encoder struct {
	zstd *zstd.Encoder
	buf  []byte
}

// Encode returns content as one frame, which is valid until the next call.
func (e *Encoder) Encode(content []byte) (frame []byte, err error) {
	if e.zstd == nil {
		e.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(true),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			return nil, err
		}
	}
	if e.buf = e.zstd.EncodeAll(content, e.buf[:0]); max(len(content), len(e.buf)) > MaxBytes {
		return nil, errTooLarge
	}
	return e.buf, nil
}
