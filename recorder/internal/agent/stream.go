package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	headBytes      = 4 + 4 + 1 + 4
	heartbeatEvery = 500 * time.Millisecond
	// minSilenceLimit is a silence that a busy machine alone does not cause.
	minSilenceLimit = 5 * time.Second
	// maxQueuedBytes may wait to be written before senders wait too.
	maxQueuedBytes = 4 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frame struct {
	kind kind
	tag  uint32
	body []byte
}

func (f frame) append(b []byte) []byte {
	start := len(b)
	b = le.AppendUint32(le.AppendUint32(b, uint32(len(f.body))), 0)
	b = append(le.AppendUint32(append(b, byte(f.kind)), f.tag), f.body...)
	le.PutUint32(b[start+4:], crc32.Checksum(b[start+8:], castagnoli))
	return b
}

// jsonFrame takes one of the protocol's messages.
func jsonFrame[T any](k kind, tag uint32, message T) frame {
	body, _ := json.Marshal(message) // they hold only numbers and text
	return frame{k, tag, body}
}

// stream is either end of a link. Only one goroutine may receive.
type stream struct {
	in   *bufio.Reader
	body bytes.Buffer
	// silence is the time since the last frame arrived, and silenceLimit the most that it may be.
	silence, silenceLimit atomic.Int64

	// writing guards out, and the batch that is on its way there.
	writing sync.Mutex
	out     io.Writer
	batch   []byte

	mu     sync.Mutex
	queued []byte
	// filled is signalled when queued gets a frame, and drained when it is taken. The end does both.
	filled, drained sync.Cond
	// ended is closed when err is set.
	ended chan struct{}
	err   error
}

// newStream sends nothing until start.
func newStream(in io.Reader) *stream {
	s := &stream{in: bufio.NewReaderSize(in, maxGreetingBytes), ended: make(chan struct{})}
	s.filled.L, s.drained.L = &s.mu, &s.mu
	return s
}

func (s *stream) start(out io.Writer, silenceLimit time.Duration) {
	s.setSilenceLimit(silenceLimit)
	s.out = out
	go s.write()
	go s.watch()
}

func (s *stream) setSilenceLimit(d time.Duration) {
	s.silenceLimit.Store(int64(min(max(d, minSilenceLimit), maxSilenceLimit)))
}

// end keeps the first reason.
func (s *stream) end(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = reason
		close(s.ended)
		s.filled.Broadcast()
		s.drained.Broadcast()
	}
}

// send queues a copy of f. A failure shows as the end of the stream.
func (s *stream) send(f frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queued) > maxQueuedBytes && s.err == nil {
		s.drained.Wait()
	}
	if s.err == nil {
		s.queued = f.append(s.queued)
		s.filled.Signal()
	}
}

// queue is send for a caller that will soon flush, and so need wake nobody.
func (s *stream) queue(f frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = f.append(s.queued)
}

func (s *stream) write() {
	for over := false; !over; {
		s.mu.Lock()
		for len(s.queued) == 0 && s.err == nil {
			s.filled.Wait()
		}
		over = s.err != nil
		s.mu.Unlock()
		// Frames come in bursts, and the first sender has woken this goroutine ahead of the others.
		runtime.Gosched()
		s.flush()
	}
}

// flush sends all that has been queued in one system call.
func (s *stream) flush() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	s.batch, s.queued = s.queued, s.batch[:0]
	due := s.err == nil && len(s.batch) > 0
	s.drained.Broadcast()
	s.mu.Unlock()
	if !due {
		return
	} else if _, err := s.out.Write(s.batch); err != nil {
		s.end(errClosed)
	}
}

// watch counts ticks, which unlike the clock stand still while this process is held up.
func (s *stream) watch() {
	for ticks := time.Tick(heartbeatEvery); ; {
		select {
		case <-s.ended:
			return
		case <-ticks:
		}
		if silenceLimit := s.silenceLimit.Load(); s.silence.Add(int64(heartbeatEvery)) > silenceLimit {
			s.end(fmt.Errorf("it was silent for %v", time.Duration(silenceLimit)))
		}
		s.mu.Lock()
		if len(s.queued) == 0 {
			s.queued = frame{kind: kindHeartbeat}.append(s.queued)
			s.filled.Signal()
		}
		s.mu.Unlock()
	}
}

var errClosed = errors.New("it was closed")

// receive returns the next frame that is not a heartbeat. Its body is valid until the next call.
func (s *stream) receive(mostBytes uint32) (frame, error) {
	for {
		peeked, err := s.in.Peek(headBytes)
		if err != nil {
			return frame{}, errClosed
		}
		head := [headBytes]byte(peeked)
		length := le.Uint32(head[:])
		if length > mostBytes {
			return frame{}, fmt.Errorf("it carried %q where a frame of up to %d bytes was due", string(head[:]), mostBytes)
		}
		whole, err := s.take(headBytes + int(length))
		if err != nil {
			return frame{}, errClosed
		} else if crc32.Checksum(whole[8:], castagnoli) != le.Uint32(head[4:]) {
			return frame{}, errors.New("it carried a damaged frame")
		}
		s.silence.Store(0)
		if k := kind(head[8]); k != kindHeartbeat {
			return frame{k, le.Uint32(head[9:]), whole[headBytes:]}, nil
		}
	}
}

// take copies only what is too long for the reader's buffer, and grows only as that arrives.
func (s *stream) take(count int) ([]byte, error) {
	if count > s.in.Size() {
		s.body.Reset()
		_, err := io.CopyN(&s.body, s.in, int64(count))
		return s.body.Bytes(), err
	}
	whole, err := s.in.Peek(count)
	if err == nil {
		_, err = s.in.Discard(count)
	}
	return whole, err
}
