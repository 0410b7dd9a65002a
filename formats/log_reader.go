package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/stampede/stampede/formats/internal/frame"
	"github.com/stampede/stampede/formats/internal/message"
)

// decoders is the number of frames in memory: one with the caller, and the others being decoded ahead.
const decoders = 3

type logReader struct {
	header  Header
	pairing *pairing

	// A decoder goes from idle to ordered, in the order of the frames, then to held and back.
	idle, ordered chan *batchDecoder
	held          *batchDecoder
	stop          chan struct{}
	stopOnce      sync.Once

	frames       int
	timeNs       int64
	closed, last bool
	err          error
}

// NewLogReader reads a compressed Arrow log. It returns ErrCut if the log ends inside its header.
func NewLogReader(r io.Reader) (Reader, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	lr := &logReader{
		idle:    make(chan *batchDecoder, decoders),
		ordered: make(chan *batchDecoder, decoders),
		stop:    make(chan struct{}),
	}
	if err := lr.readHeader(in); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w inside its header", ErrCut)
	} else if err != nil {
		return nil, fmt.Errorf("the log's first frame: %w", err)
	}
	go lr.readAhead(in)
	return lr, nil
}

func (r *logReader) readHeader(in *bufio.Reader) error {
	stored, err := frame.Read(in, nil)
	if err != nil {
		return err
	}
	content, err := new(frame.Decoder).Decode(stored)
	if err != nil {
		return damage(err)
	}
	schema, rest, err := message.Next(content)
	if err != nil {
		return err
	}
	for i := range decoders {
		d, err := newBatchDecoder(schema)
		if err != nil {
			return err
		}
		if i > 0 {
			r.idle <- d
			continue
		}
		if r.header, err = schemaHeader(d.arrow.Schema()); err != nil {
			return err
		}
		d.err = d.decodeContent(rest)
		d.done <- struct{}{}
		r.ordered <- d
	}
	r.pairing, err = newPairing(r.header)
	return err
}

// damage hides an end of input met inside a whole frame, which must not read as the end of the log.
func damage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its data is damaged")
	}
	return err
}

func (r *logReader) readAhead(in *bufio.Reader) {
	// A decoder keeps several copies of its largest frame, so the first to meet a large one goes on alone.
	var alone *batchDecoder
	for {
		var d *batchDecoder
		select {
		case d = <-r.idle:
		case <-r.stop:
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

func (r *logReader) Header() Header { return r.header }

func (r *logReader) Close() error {
	r.stopOnce.Do(func() { close(r.stop) })
	r.err = errClosed
	return nil
}

func (r *logReader) Next() ([]Event, error) {
	for r.err == nil {
		if r.held != nil {
			r.idle <- r.held
		}
		r.held = <-r.ordered
		<-r.held.done
		r.frames++
		events, err := r.accept(r.held)
		switch {
		case errors.Is(err, io.EOF) && r.closed:
			r.err = io.EOF
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			r.err = ErrCut
		case err != nil:
			r.err = fmt.Errorf("frame %d: %w", r.frames, err)
		}
		if len(events) > 0 {
			return events, nil
		}
	}
	return nil, r.err
}

// accept returns the good events of the next frame, and what is wrong with the rest.
func (r *logReader) accept(d *batchDecoder) ([]Event, error) {
	switch {
	case d.err != nil:
		return nil, d.err
	case r.last || r.closed && len(d.rows) > 0:
		return nil, errors.New("it comes after the end of the log")
	}
	r.last = d.last
	if len(d.rows) == 0 {
		return nil, nil
	}
	if first := d.rows[0]; first.Phase != phaseBatch || first.Value != r.pairing.rows {
		return nil, fmt.Errorf("it does not continue from event %d: a frame is missing or out of place", r.pairing.rows)
	}
	events := d.rows[1:]
	if n := len(events) - 1; n >= 0 && events[n].Phase == phaseEnd {
		if have := r.pairing.rows + uint64(n); events[n].Value != have {
			return nil, fmt.Errorf("the closing row counts %d events, but there are %d", events[n].Value, have)
		}
		events, r.closed = events[:n], true
	}
	calls := r.pairing.calls
	for i := range events {
		e := &events[i]
		r.timeNs += e.TimeNs
		e.TimeNs = r.timeNs
		if e.Phase == Call {
			calls++
		}
		e.ID = calls - 1 - e.ID
	}
	return r.pairing.addAll(events)
}
