package formats

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/jepsen"
)

// ednStart leaves out a text log whose lines open with a bracket, as in "[main] INFO".
var ednStart = regexp.MustCompile(`^([{#;]|[\[(][\s,]*([{#;\])]|$))`)

func readJepsen(t *textInput, head []byte, o ReadOptions) (Reader, error) {
	if err := t.hold(); err != nil {
		return nil, err
	}
	h := &jepsenHistory{options: o, open: map[string]int{}, named: map[string]uint32{}}
	var err error
	if ednStart.Match(head) {
		err = jepsen.ReadMaps(t, t.start, jsonStart.Match(head), h.add)
	} else {
		err = jepsen.ReadLines(t, t.start, h.add)
	}
	if err != nil && !errors.Is(err, jepsen.ErrUnclosed) {
		return nil, err
	}
	model := h.model()
	if model == ModelCounter {
		for _, i := range h.reads {
			if err := countRead(&h.events[i]); err != nil {
				return nil, err
			}
		}
	}
	return NewEventReader(Header{Model: model}, h.events, err == nil), nil
}

// jepsenHistory turns entries into events. Position in the file is the only
// order to trust, so an event's time is the index of its entry.
type jepsenHistory struct {
	options ReadOptions
	events  []Event
	calls   uint64
	// open finds a process's unfinished call among the events.
	open map[string]int
	// named numbers the processes that have names.
	named map[string]uint32
	// reads finds the successful reads, which may come before the model is known.
	reads []int
	// implied is the least model that has every function met so far.
	implied Model
}

// jepsenFunction is what a value of :f means, and the least model that has it.
type jepsenFunction struct {
	op    Op
	model Model
}

var jepsenFunctions = map[string]jepsenFunction{
	"read": {Read, ""}, "write": {Write, ModelRegister}, "cas": {CAS, ModelCASRegister},
	"get": {Read, ModelKV}, "put": {Write, ModelKV}, "append": {Append, ModelKV},
	"add": {Increment, ModelCounter},
}

var jepsenPhases = map[string]Phase{"invoke": Call, "ok": OK, "fail": Fail, "info": Unknown}

// keyedModels are in order of the operations that they have: each has those of the one before.
var keyedModels = []Model{ModelRegister, ModelCASRegister, ModelKV}

// widerModel returns the model that has the operations of both, if there is one.
func widerModel(a, b Model) (Model, bool) {
	i, j := slices.Index(keyedModels, a), slices.Index(keyedModels, b)
	switch {
	case a == "" || a == b:
		return b, true
	case b == "":
		return a, true
	}
	return keyedModels[max(i, j, 0)], i >= 0 && j >= 0
}

func (h *jepsenHistory) model() Model {
	switch {
	case h.options.Model != "" && h.options.Model != ModelBlock:
		return h.options.Model
	case h.implied != "":
		return h.implied
	}
	return ModelRegister
}

func (h *jepsenHistory) append(e Event) {
	e.TimeNs = int64(len(h.events))
	h.events = append(h.events, e)
}

func (h *jepsenHistory) add(e jepsen.Entry) error {
	if e.Remark != "" {
		h.append(Event{Phase: Note, Detail: &Detail{Text: e.Remark}})
		return nil
	}
	phase, known := jepsenPhases[e.Type.Name()]
	if !known {
		return fmt.Errorf("the type must be :invoke, :ok, :fail or :info, not %s", e.Type.Brief())
	}
	process := e.Process.Canonical()
	_, numbered := e.Process.Uint()
	call, isOpen := h.open[process]
	switch {
	case e.Process.Name() == "nemesis", !numbered && !isOpen && phase == Unknown:
		h.append(Event{Phase: Note, Detail: &Detail{Text: e.Process.Name() + " " + e.F.Name() + " " + e.Value.Canonical()}})
		return nil
	case phase == Call && isOpen:
		return fmt.Errorf("process %s invokes an operation before its last one has completed", e.Process.Brief())
	case phase == Call:
		h.open[process] = len(h.events)
		return h.invoke(e, process)
	case !isOpen:
		return fmt.Errorf("process %s completes an operation that it has not invoked", e.Process.Brief())
	}
	delete(h.open, process)
	return h.complete(e, phase, h.events[call])
}

func (h *jepsenHistory) function(e jepsen.Entry) (Op, error) {
	f, known := jepsenFunctions[e.F.Name()]
	asked := h.options.Model
	wider, fits := widerModel(h.implied, f.model)
	switch {
	case asked == ModelBlock:
		return 0, errors.New("a Jepsen history needs --model register, cas-register, kv or counter")
	case !known:
		return 0, fmt.Errorf("no model has the function %s; they have :read, :write, :cas, :get, :put, :append and :add", e.F.Brief())
	case asked != "" && !slices.Contains(modelOps[asked], f.op):
		return 0, fmt.Errorf("the %s model has no function %s: pass --model %s", asked, e.F.Brief(), f.model)
	case asked == "" && !fits:
		return 0, fmt.Errorf("the function %s belongs to the %s model, but earlier ones to the %s model", e.F.Brief(), f.model, h.implied)
	}
	h.implied = wider
	return f.op, nil
}

func (h *jepsenHistory) client(e jepsen.Entry, process string) uint32 {
	if n, ok := e.Process.Uint(); ok && n <= math.MaxUint32 {
		return uint32(n)
	}
	if _, met := h.named[process]; !met {
		h.named[process] = uint32(len(h.named))
	}
	return h.named[process]
}

// unwrap separates an entry's key, which is empty if it has none, from its value.
func (h *jepsenHistory) unwrap(e jepsen.Entry) (key string, value edn.Value, err error) {
	switch k, v, isPair := e.Value.Pair(); {
	case e.Key.Given():
		return e.Key.Canonical(), e.Value, nil
	case !h.options.IndependentKeys:
		return "", e.Value, nil
	case isPair:
		return k.Canonical(), v, nil
	}
	return "", nil, fmt.Errorf("with --independent-keys a value must be [key value], not %s", e.Value.Brief())
}

func (h *jepsenHistory) invoke(e jepsen.Entry, process string) error {
	op, err := h.function(e)
	if err != nil {
		return err
	}
	key, value, err := h.unwrap(e)
	// A read may leave its key to its completion.
	if err != nil && (op != Read || e.Value.Given()) {
		return err
	}
	call := Event{ID: h.calls, Phase: Call, Op: op, Client: h.client(e, process), Detail: &Detail{Key: key}}
	first, second, isPair := value.Pair()
	_, _, nested := second.Pair()
	// A register of pairs would be checked without complaint, and accused.
	wrapped := isPair && key == "" && (op == Read && !second.Given() || op == CAS && nested && first.Kind() != edn.List && first.Given() || op == Increment)
	switch {
	case wrapped:
		return fmt.Errorf("the value %s looks like [key value]: pass --independent-keys", value.Brief())
	case op == Read:
	case value == nil:
		return fmt.Errorf("the %s has no value", e.F.Name())
	case op == CAS && !isPair:
		return fmt.Errorf("a cas needs [old new], not %s", value.Brief())
	case op == CAS:
		call.Detail.Expect, call.Detail.Data = first.Canonical(), second.Canonical()
	case op == Increment:
		amount, whole := value.Int()
		if !whole || amount < 0 {
			return fmt.Errorf("a counter adds whole numbers from 0 up, not %s", value.Brief())
		}
		call.Value, call.Flags = uint64(amount), HasValue
	default:
		call.Detail.Data = value.Canonical()
	}
	h.calls++
	h.append(call)
	return nil
}

func (h *jepsenHistory) complete(e jepsen.Entry, phase Phase, call Event) error {
	if f := jepsenFunctions[e.F.Name()]; f.op != call.Op {
		return fmt.Errorf("process %s completes %s, but invoked a %s", e.Process.Brief(), e.F.Brief(), opNames[call.Op])
	}
	outcome := Event{ID: call.ID, Phase: phase}
	if e.Error.Given() {
		outcome.Detail = &Detail{Text: e.Error.Text()}
	}
	if phase == OK && call.Op == Read {
		key, value, err := h.unwrap(e)
		switch {
		case err != nil && call.Detail.Key != "":
			return err
		case err != nil:
			return fmt.Errorf("neither the read nor its invocation names a key: %w", err)
		case value == nil:
			return errors.New("the read succeeded, but has no value")
		case call.Detail.Key == "":
			call.Detail.Key = key
		case key != "" && key != call.Detail.Key:
			return fmt.Errorf("the read was invoked on key %.40q, but completes on key %.40q", call.Detail.Key, key)
		}
		outcome.Detail = &Detail{Data: value.Canonical()}
		h.reads = append(h.reads, len(h.events))
		if _, whole := value.Int(); !whole && value.Given() && h.model() == ModelCounter {
			return fmt.Errorf("a counter's read returns a whole number, not %s", value.Brief())
		}
	}
	h.append(outcome)
	return nil
}

// countRead moves a read's result to where a counter has it. A counter that
// does not exist yet reads as nil, which is 0.
func countRead(e *Event) error {
	v, _, _ := new(edn.Parser).Parse(e.Detail.Data)
	total, whole := v.Int()
	if !whole && v.Kind() != edn.Nil {
		return fmt.Errorf("entry %d: a counter's read returns a whole number, not %s", e.TimeNs+1, v.Brief())
	}
	e.Value, e.Flags, e.Detail = uint64(total), HasValue, nil
	return nil
}
