package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/jsonl"
	"github.com/stampede/stampede/formats/internal/spill"
)

// shortHistory gathers the lines of the short form, which come in any order.
type shortHistory struct {
	history
	lines       *jsonl.Lines
	asked       Model
	cacheStated bool

	// model is empty until a line settles it. The lines before that one wait.
	model   Model
	waiting spill.Sorter
	// sawNil says that some register was seen or expected to be null.
	sawNil  bool
	crashes int
	// keyed and keyless say that some operation has a key, and that some has none.
	keyed, keyless bool
	uses           featureUse
}

// read takes the first line, unless that was a header.
func (h *shortHistory) read(line []byte) (Reader, error) {
	h.model = cmp.Or(h.header.Model, h.asked)
	if h.model == ModelRegister && h.header.Model == "" {
		h.model = ""
	}
	// Blocks start as zeros, so only a register can start as the header says.
	if stated := h.header.Settings.Initial != ""; stated && h.model == "" {
		h.model = ModelRegister
	} else if stated && !slices.Contains(keyedModels, h.model) && h.header.Settings.Initial != "0" {
		return nil, jsonl.OnLine(h.lines.Number, fmt.Errorf(`the %.40q model starts as 0, and would ignore "initial": open the history with an operation that sets it`, h.model))
	}
	for err := error(nil); !errors.Is(err, io.EOF); line, err = h.lines.Next() {
		if err != nil {
			return nil, jsonl.OnLine(h.lines.Number, err)
		} else if line == nil {
			continue
		}
		if err := h.addLine(h.lines.Number, line); err != nil {
			return nil, err
		}
	}
	if err := h.settle(cmp.Or(h.model, ModelBlock)); err != nil {
		return nil, err
	}
	h.completeHeader()
	return h.open()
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
	case hasBlock || op != Read && op != Write && op != Action && (h.header.version() == 1 || op != Crash && op != Recover):
		return ModelBlock
	}
	return ""
}

func (h *shortHistory) settle(model Model) error {
	h.model = model
	err := h.waiting.Finish()
	for lines := h.waiting.Cursor(); err == nil; {
		var key spill.Key
		var line []byte
		if key, line, err = lines.Next(); err == nil {
			err = h.addLine(int(key.Time), line)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return h.waiting.Close()
}

func (h *shortHistory) addLine(number int, line []byte) error {
	r, err := h.lines.Parse(line)
	if err != nil {
		return jsonl.OnLine(number, err)
	}
	if h.model == "" {
		model := h.modelShown(r)
		if r.Err() != nil {
			return jsonl.OnLine(number, r.Err())
		}
		if err := h.waiting.Add(spill.Key{Time: int64(number)}, line); err != nil || model == "" {
			return err
		}
		return h.settle(model)
	}
	d := decoder{model: h.model, ignored: &h.ignored}
	if h.header.version() > 1 || len(h.header.Paths) > 0 {
		d.version = Version
	}
	call, outcome := d.operation(r)
	if h.learn(r, &call, &outcome); r.Err() != nil {
		return jsonl.OnLine(number, r.Err())
	}
	call.ID, outcome.ID = uint64(number), uint64(number)
	if err := h.add(&call, number); err != nil || outcome.Phase == 0 {
		return err
	}
	return h.add(&outcome, number)
}

// learn notes what an operation says about the whole history.
func (h *shortHistory) learn(r *edn.Record, call, outcome *Event) {
	name := r.Peek("op").Name()
	needed := jepsenFunctions[name].model
	if wider, fits := widerModel(h.model, needed); fits && h.asked == "" && h.header.Model == "" {
		h.model = wider
	}
	if !slices.Contains(modelOps[h.model], call.Op) {
		for _, model := range []Model{ModelBlock, ModelCounter, ModelCASRegister, ModelKV} {
			if slices.Contains(modelOps[model], call.Op) {
				r.Failf("the %s model has no operation %q: it belongs to --model %s", h.model, name, model)
			}
		}
	}
	// A crash or an action happens to every key.
	if h.model != ModelBlock && call.Op != Crash && call.Op != Recover && call.Op != Action {
		hasKey := r.Peek("key").Given()
		if h.keyed, h.keyless = h.keyed || hasKey, h.keyless || !hasKey; h.keyed && h.keyless {
			r.Failf(`some lines have a "key" and others have none: give one on every line, or on none`)
		}
	}
	h.uses.note(h.model, call, outcome)
	if call.Op == Crash {
		h.crashes++
	}
	if !h.cacheStated && (call.Op == Flush || call.Flags&FUA != 0) {
		h.header.Device.WriteCache = true
	}
	h.header.Device.FUA = h.header.Device.FUA || call.Flags&FUA != 0
	h.sawNil = h.sawNil || textsOf(outcome).Data == "nil" || textsOf(call).Expect == "nil"
}

// completeHeader adds what the lines have shown.
func (h *shortHistory) completeHeader() {
	h.header.Model, h.header.Crashes, h.end = h.model, max(h.header.Crashes, h.crashes), io.EOF
	if initial := h.header.Settings.Initial; initial != "" {
		// It is compared as text with values that were JSON, such as null and 5.0.
		if v, err := new(edn.Parser).ParseJSON([]byte(initial)); err == nil {
			h.header.Settings.Initial = v.Canonical()
		}
	} else if !h.sawNil && (h.model == ModelRegister || h.model == ModelCASRegister) {
		// Blocks start as 0, so a register here does too, unless it is ever seen to be null.
		h.header.Settings.Initial = "0"
	}
	if h.header.version() == 1 {
		h.uses.announce(&h.history)
	}
}
