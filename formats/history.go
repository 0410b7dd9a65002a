package formats

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/stampede/stampede/formats/internal/ignored"
	"github.com/stampede/stampede/formats/internal/jsonl"
	"github.com/stampede/stampede/formats/internal/spill"
)

// history holds the events of a text that has to be read to its end before
// their order, or the header, is known. Its memory does not grow with the text.
type history struct {
	header  Header
	ignored ignored.Keys
	// end is how a reading of it ends.
	end error
	// amend, if it is set, changes each event by what was learned after it.
	amend func(*Event) error

	sorter spill.Sorter
	record []byte
}

// outcomeRank puts outcomes after the calls of the same time, which makes operations that touch concurrent.
const outcomeRank = 1 << 62

// add takes an event in any order. Its ID is any number that its call and outcome share. line may be 0.
func (h *history) add(e *Event, line int) error {
	b := h.record[:0]
	b = append(b, byte(e.Phase), byte(e.Op), byte(e.Flags))
	for _, n := range [...]uint64{uint64(line), uint64(e.Client), e.Block, uint64(e.Count), e.Value, uint64(e.Path), uint64(e.Snapshot), uint64(len(e.Seen))} {
		b = binary.AppendUvarint(b, n)
	}
	for _, run := range e.Seen {
		for _, n := range [...]uint64{run.Value, run.Other, uint64(run.Count), uint64(run.Content)} {
			b = binary.AppendUvarint(b, n)
		}
	}
	if e.Detail != nil {
		for _, text := range e.Detail.texts() {
			b = append(binary.AppendUvarint(b, uint64(len(*text))), *text...)
		}
	}
	key := spill.Key{Time: e.TimeNs, Rank: int64(e.ID)}
	if h.record = b; e.Phase != Call {
		key.Rank += outcomeRank
	}
	return h.sorter.Add(key, b)
}

// restore is the reverse of add.
func restore(e *Event, key spill.Key, b []byte) (line int) {
	*e = Event{Phase: Phase(b[0]), Op: Op(b[1]), Flags: Flags(b[2]), TimeNs: key.Time, ID: uint64(key.Rank % outcomeRank)}
	b = b[3:]
	next := func() uint64 {
		n, size := binary.Uvarint(b)
		b = b[size:]
		return n
	}
	line, e.Client, e.Block, e.Count = int(next()), uint32(next()), next(), uint32(next())
	e.Value, e.Path, e.Snapshot = next(), uint16(next()), uint16(next())
	for range next() {
		e.Seen = append(e.Seen, Run{Value: next(), Other: next(), Count: uint32(next()), Content: Content(next())})
	}
	if len(b) > 0 {
		e.Detail = new(Detail)
		for _, text := range e.Detail.texts() {
			size := next()
			*text, b = string(b[:size]), b[size:]
		}
	}
	return line
}

// open reads the history through once, so that a malformed line is refused before any is judged.
func (h *history) open() (Reader, error) {
	if err := h.sorter.Finish(); err != nil {
		return nil, err
	}
	r := h.reader()
	for r.err == nil {
		r.fill()
	}
	if !errors.Is(r.err, h.end) {
		return nil, r.err
	}
	r = h.reader()
	r.owner = true
	return r, nil
}

func (h *history) reader() *historyReader {
	r := &historyReader{history: h, cursor: h.sorter.Cursor(), ids: map[uint64]uint64{}}
	r.pairing, r.err = newPairing(h.header)
	return r
}

type historyReader struct {
	history *history
	owner   bool
	cursor  *spill.Cursor
	pairing *pairing
	// ids turns the number that an open call was added with into its ID.
	ids    map[uint64]uint64
	events []Event
	err    error
}

func (r *historyReader) Header() Header { return r.history.header }

func (r *historyReader) Close() error {
	if r.err = errClosed; r.owner {
		return r.history.sorter.Close()
	}
	return nil
}

func (r *historyReader) Next() ([]Event, error) {
	if r.fill(); len(r.events) == 0 {
		return nil, r.err
	}
	return r.events, nil
}

func (r *historyReader) fill() {
	r.events = r.events[:0]
	for readBytes := 0; r.err == nil && len(r.events) < batchRows && readBytes < batchExtraBytes; {
		key, record, err := r.cursor.Next()
		if r.err = err; errors.Is(err, io.EOF) {
			r.err = r.history.end
		} else if err == nil {
			r.err = r.add(key, record)
		}
		readBytes += len(record)
	}
}

func (r *historyReader) add(key spill.Key, record []byte) (err error) {
	events := append(r.events, Event{}) //nolint:gocritic // It counts only once it is known to be good.
	e := &events[len(events)-1]
	line := restore(e, key, record)
	if added := e.ID; e.Phase == Call {
		e.ID, r.ids[added] = r.pairing.calls, r.pairing.calls
	} else if e.Phase != Note {
		e.ID = r.ids[added]
		delete(r.ids, added)
	}
	if r.history.amend != nil {
		err = r.history.amend(e)
	}
	if err == nil {
		err = r.pairing.add(e)
	}
	if err == nil {
		r.events = events
	} else if line > 0 {
		err = jsonl.OnLine(line, err)
	}
	return err
}
