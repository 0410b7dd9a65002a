package formats

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/stampede/stampede/formats/internal/edn"
)

// shortHistory gathers the lines of the short form, which come in any order.
type shortHistory struct {
	lines       *jsonLines
	asked       Model
	header      Header
	cacheStated bool

	// model is empty until a line settles it. The lines before that one wait.
	model   Model
	waiting []waitingLine
	// sawNil says that some register was seen or expected to be null.
	sawNil  bool
	crashes int
	// keyed says whether the first operation has a key.
	keyed bool

	// ops is in chunks, so that it is never copied as it grows.
	ops   [][]shortOperation
	count int
}

type waitingLine struct {
	number int
	text   []byte
}

type shortOperation struct {
	call, outcome Event
	line          int
}

const shortChunk = 1024

// read takes the first line, unless that was a header.
func (h *shortHistory) read(line []byte) (Reader, error) {
	h.model = cmp.Or(h.header.Model, h.asked)
	if h.model == ModelRegister && h.header.Model == "" {
		h.model = ""
	}
	for err := error(nil); !errors.Is(err, io.EOF); line, err = h.lines.next() {
		if err != nil {
			return nil, onLine(h.lines.number, err)
		} else if line == nil {
			continue
		}
		if err := h.add(h.lines.number, line); err != nil {
			return nil, err
		}
	}
	if err := h.settle(cmp.Or(h.model, ModelBlock)); err != nil {
		return nil, err
	}
	return h.reader()
}

// modelShown returns the model that a line settles on, if it does.
func (h *shortHistory) modelShown(r *edn.Record) Model {
	op, value := decodeOp(r), r.Peek("value")
	_, whole := value.Uint()
	hasBlock := r.Peek("block") != nil
	switch {
	case r.Peek("key") != nil && !hasBlock && slices.Contains(modelOps[ModelKV], op), op == CAS, op == Append:
		return ModelRegister
	case h.asked == ModelRegister && !whole && value != nil && (op == Write || op == Read && decodeOutcome(r) == OK):
		return ModelRegister
	case h.asked == ModelRegister:
		return ""
	case op == Increment || op == Insert || op == Scan:
		return ModelCounter
	case hasBlock || op != Read && op != Write && (h.header.version() == 1 || !slices.Contains(modelOps[ModelCounter], op)):
		return ModelBlock
	}
	return ""
}

func (h *shortHistory) settle(model Model) error {
	waiting := h.waiting
	h.model, h.waiting = model, nil
	for _, line := range waiting {
		if err := h.add(line.number, line.text); err != nil {
			return err
		}
	}
	return nil
}

func (h *shortHistory) add(number int, line []byte) error {
	r, err := h.lines.parse(line)
	if err != nil {
		return onLine(number, err)
	}
	if h.model == "" {
		model := h.modelShown(r)
		if r.Err() != nil {
			return onLine(number, r.Err())
		}
		if h.waiting = append(h.waiting, waitingLine{number, bytes.Clone(line)}); model != "" {
			return h.settle(model)
		}
		return nil
	}
	op := shortOperation{line: number}
	op.call, op.outcome = decodeOperation(r, h.model, h.header.version())
	if h.learn(r, &op); r.Err() != nil {
		return onLine(number, r.Err())
	}
	if h.count%shortChunk == 0 {
		h.ops = append(h.ops, make([]shortOperation, 0, shortChunk))
	}
	h.ops[len(h.ops)-1] = append(h.ops[len(h.ops)-1], op)
	h.count++
	return nil
}

// learn notes what an operation says about the whole history.
func (h *shortHistory) learn(r *edn.Record, op *shortOperation) {
	name := r.Peek("op").Name()
	needed := jepsenFunctions[name].model
	if wider, fits := widerModel(h.model, needed); fits && h.asked == "" && h.header.Model == "" {
		h.model = wider
	}
	if !slices.Contains(modelOps[h.model], op.call.Op) {
		for _, model := range []Model{ModelBlock, ModelCounter, ModelCASRegister, ModelKV} {
			if slices.Contains(modelOps[model], op.call.Op) {
				r.Failf("the %s model has no operation %q: it belongs to --model %s", h.model, name, model)
			}
		}
	}
	if hasKey := r.Peek("key").Given(); h.count == 0 {
		h.keyed = hasKey
	} else if hasKey != h.keyed && h.model != ModelBlock {
		r.Failf(`some lines have a "key" and others have none: give one on every line, or on none`)
	}
	if op.call.Op == Crash {
		h.crashes++
	}
	if !h.cacheStated && (op.call.Op == Flush || op.call.Flags&FUA != 0) {
		h.header.Device.WriteCache = true
	}
	h.header.Device.FUA = h.header.Device.FUA || op.call.Flags&FUA != 0
	h.sawNil = h.sawNil || textsOf(&op.outcome).Data == "nil" || textsOf(&op.call).Expect == "nil"
}

func (h *shortHistory) op(i int) *shortOperation { return &h.ops[i/shortChunk][i%shortChunk] }

// moment is an event's place in the order. Calls come before outcomes of the
// same time, which makes operations that touch concurrent.
type moment struct {
	time int64
	// rank is the operation's index, with outcomeRank added for its outcome.
	rank int64
}

const outcomeRank = 1 << 62

func (h *shortHistory) reader() (Reader, error) {
	h.header.Model, h.header.Crashes = h.model, max(h.header.Crashes, h.crashes)
	// Blocks start as 0, so a register here does too, unless it is ever seen to be null.
	if _, stated := h.header.Settings["initial"]; !stated && !h.sawNil && (h.model == ModelRegister || h.model == ModelCASRegister) {
		if h.header.Settings == nil {
			h.header.Settings = map[string]string{}
		}
		h.header.Settings["initial"] = "0"
	}
	order := make([]moment, 0, 2*h.count)
	for i := range h.count {
		op := h.op(i)
		if order = append(order, moment{op.call.TimeNs, int64(i)}); op.outcome.Phase != 0 {
			order = append(order, moment{op.outcome.TimeNs, int64(i) + outcomeRank})
		}
	}
	slices.SortFunc(order, func(a, b moment) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.rank, b.rank)) })
	// One pass now, so that a malformed line is refused before any is judged.
	p, err := newPairing(h.header)
	if err != nil {
		return nil, err
	}
	for _, m := range order {
		op := h.op(int(m.rank % outcomeRank))
		if m.rank < outcomeRank {
			op.call.ID = p.calls
			if op.outcome.Phase != 0 {
				op.outcome.ID = p.calls
			}
		}
		if err := p.add(h.event(m)); err != nil {
			return nil, onLine(op.line, err)
		}
	}
	return &shortReader{history: h, order: order}, nil
}

func (h *shortHistory) event(m moment) *Event {
	if m.rank < outcomeRank {
		return &h.op(int(m.rank)).call
	}
	return &h.op(int(m.rank - outcomeRank)).outcome
}

type shortReader struct {
	history *shortHistory
	order   []moment
	events  []Event
}

func (r *shortReader) Header() Header { return r.history.header }

func (r *shortReader) Close() error { return nil }

func (r *shortReader) Next() ([]Event, error) {
	n := min(len(r.order), batchRows)
	if n == 0 {
		return nil, io.EOF
	}
	r.events = r.events[:0]
	for _, m := range r.order[:n] {
		r.events = append(r.events, *r.history.event(m))
	}
	r.order = r.order[n:]
	return r.events, nil
}
