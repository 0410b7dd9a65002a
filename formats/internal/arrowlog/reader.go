package arrowlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/stampede/stampede/formats/internal/arrowlog/frame"
	"github.com/stampede/stampede/formats/internal/arrowlog/message"
)

// decoders is the number of frames in memory: one with the caller, and the others being decoded ahead.
const decoders = 4

// Reader yields the batches of a log. Its errors are io.EOF at the end of a
// complete log, io.ErrUnexpectedEOF at that of a cut one, and any other for damage.
type Reader struct {
	// Header is the header's JSON.
	Header []byte
	// Frames counts those that Next has come to.
	Frames int

	// A decoder goes from idle to ordered, in the order of the frames, then to held and back.
	idle, ordered chan *decoder
	held          *decoder
	stop          func()

	events       uint64
	closed, last bool
}

// NewReader reads the first frame, and starts to decode ahead.
func NewReader(r io.Reader) (*Reader, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	stored, err := frame.Read(in, nil)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	first := &decoder{done: make(chan struct{}, 1)}
	content, err := first.frames.Decode(stored)
	if err != nil {
		return nil, damage(err)
	}
	_, rest, err := message.Next(content)
	if err != nil {
		return nil, err
	}
	stopped := make(chan struct{})
	log := &Reader{idle: make(chan *decoder, decoders), ordered: make(chan *decoder, decoders), stop: sync.OnceFunc(func() { close(stopped) })}
	if first.version, log.Header, err = readSchema(content[:len(content)-len(rest)]); err != nil {
		return nil, err
	}
	first.err = first.decodeContent(rest)
	first.done <- struct{}{}
	log.ordered <- first
	for range decoders - 1 {
		log.idle <- &decoder{version: first.version, done: make(chan struct{}, 1)}
	}
	go log.readAhead(in, stopped)
	return log, nil
}

// damage hides an end of input met inside a whole frame, which must not read as the end of the log.
func damage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its data is damaged")
	}
	return err
}

func (r *Reader) readAhead(in *bufio.Reader, stopped <-chan struct{}) {
	// A decoder keeps its largest frame, stored and decompressed, so the first to meet a large one goes on alone.
	var alone *decoder
	for {
		var d *decoder
		select {
		case d = <-r.idle:
		case <-stopped:
			return
		}
		if alone != nil && d != alone {
			continue
		}
		if d.stored, d.err = frame.Read(in, d.stored); frame.Large(d.stored) {
			alone = d
		}
		failed := d.err != nil
		r.ordered <- d
		if failed {
			d.done <- struct{}{}
			return
		}
		go func() {
			d.err = damage(d.decodeFrame())
			d.done <- struct{}{}
		}()
	}
}

// Close stops the decoding ahead.
func (r *Reader) Close() { r.stop() }

// Next returns a batch, valid until the following call, whose rows from one
// index up to another are events. It is not to be called after an error.
func (r *Reader) Next() (b *Batch, from, to int, err error) {
	if r.held != nil {
		r.idle <- r.held
	}
	r.held = <-r.ordered
	<-r.held.done
	r.Frames++
	d, b := r.held, &r.held.batch
	switch ended := errors.Is(d.err, io.EOF); {
	case ended && !r.closed:
		return nil, 0, 0, io.ErrUnexpectedEOF
	case d.err != nil:
		return nil, 0, 0, d.err
	case r.last || r.closed && len(b.Phase) > 0:
		return nil, 0, 0, errors.New("it comes after the end of the log")
	}
	if r.last, to = d.last, len(b.Phase); to == 0 {
		return b, 0, 0, nil
	}
	if b.Phase[0] != phaseBatch || b.Value[0] != r.events {
		return nil, 0, 0, fmt.Errorf("it does not continue from event %d: a frame is missing or out of place", r.events)
	}
	if r.closed = b.Phase[to-1] == phaseEnd; r.closed {
		to--
	}
	if r.events += uint64(to - 1); r.closed && b.Value[to] != r.events {
		return nil, 0, 0, fmt.Errorf("the closing row counts %d events, but there are %d", b.Value[to], r.events)
	}
	return b, 1, to, nil
}

// decoder turns one frame at a time into a batch. It knows nothing of the frames before.
type decoder struct {
	version int
	stored  []byte
	frames  frame.Decoder
	batch   Batch
	// last says that the frame ended the Arrow stream.
	last bool
	err  error
	done chan struct{}
}

func (d *decoder) decodeFrame() error {
	content, err := d.frames.Decode(d.stored)
	if err != nil {
		return err
	}
	return d.decodeContent(content)
}

// decodeContent takes at most one batch, then at most one end-of-stream mark.
func (d *decoder) decodeContent(content []byte) error {
	d.batch, d.last = Batch{}, false
	for first := true; len(content) > 0; first = false {
		m, rest, err := message.Next(content)
		switch {
		case err != nil:
			return err
		case m.Kind == message.End && len(rest) == 0:
			d.last = true
		case m.Kind == message.Batch && first:
			if err := d.batch.view(m, d.version); err != nil {
				return err
			}
		default:
			return errors.New("it holds more than one Arrow batch")
		}
		content = rest
	}
	return nil
}
