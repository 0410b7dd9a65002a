package formats

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/jepsen"
)

// ednStart leaves out a text log whose lines open with a bracket, as in "[main] INFO".
var ednStart = regexp.MustCompile(`^([{#;]|[\[(][\s,]*([{#;\])]|$))`)

func readJepsen(t *textInput, head []byte, o ReadOptions) (Reader, error) {
	if err := t.hold(); err != nil {
		return nil, err
	}
	h := &jepsenHistory{options: o, pending: map[string]invocation{}, named: map[string]uint32{}}
	h.ignored.Lenient = o.IgnoreUnknownKeys
	log, err := h.read(t, head)
	if err != nil {
		return nil, errors.Join(err, h.sorter.Close())
	}
	return log, nil
}

// jepsenHistory turns entries into events. Position in the file is the only
// order to trust, so an event's time is the index of its entry.
type jepsenHistory struct {
	history
	options ReadOptions
	entries int64
	// pending has each process's unfinished call, which its completion may add to.
	pending map[string]invocation
	// named numbers the processes that have names.
	named map[string]uint32
	// heldBytes is the size of the texts in those two.
	heldBytes int
	// implied is the least model that has every function met so far.
	implied Model
	// lastTime is the last :time, which decides nothing.
	lastTime uint64
}

const maxHeldBytes = 64 << 20

func (h *jepsenHistory) read(t *textInput, head []byte) (_ Reader, err error) {
	if ednStart.Match(head) {
		err = jepsen.ReadMaps(t, t.start, jsonStart.Match(head), h.addEntry)
	} else {
		err = jepsen.ReadLines(t, t.start, h.addEntry)
	}
	if h.end = io.EOF; errors.Is(err, jepsen.ErrUnclosed) {
		h.end = ErrCut
	} else if err != nil {
		return nil, err
	}
	for _, call := range h.pending {
		if err := h.addCall(&call, Unknown); err != nil {
			return nil, err
		}
	}
	if h.header.Model = h.model(); h.header.Model == ModelCounter {
		h.amend = countRead
	}
	return h.open()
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

func (h *jepsenHistory) note(text string) error {
	return h.add(&Event{Phase: Note, TimeNs: h.entries, Detail: &Detail{Text: text}}, 0)
}

func (h *jepsenHistory) addEntry(e jepsen.Entry) error {
	defer func() { h.entries++ }()
	if e.Remark != "" {
		return h.note(e.Remark)
	}
	phase, known := jepsenPhases[e.Type.Name()]
	if !known {
		return fmt.Errorf("the type must be :invoke, :ok, :fail or :info, not %s", e.Type.Brief())
	}
	process := e.Process.Canonical()
	_, numbered := e.Process.Uint()
	call, isOpen := h.pending[process]
	if e.Process.Name() == "nemesis" || !numbered && !isOpen && phase == Unknown {
		return h.note(strings.ToValidUTF8(e.Process.Name()+" "+e.F.Name()+" "+e.Value.Canonical(), "\ufffd"))
	}
	switch err := h.checkRest(e, phase); {
	case err != nil:
		return err
	case phase == Call && isOpen:
		return fmt.Errorf("process %s invokes an operation before its last one has completed", e.Process.Brief())
	case phase == Call:
		return h.hold(e, process)
	case !isOpen:
		return fmt.Errorf("process %s completes an operation that it has not invoked", e.Process.Brief())
	}
	delete(h.pending, process)
	h.heldBytes -= len(process) + call.bytes()
	return h.complete(e, phase, &call)
}

// checkRest deals with the keys of a map that are not read.
func (h *jepsenHistory) checkRest(e jepsen.Entry, phase Phase) error {
	if e.Fields == nil {
		return nil
	}
	// Every history has a :time, so it is worth naming only where it tells another story than the order does.
	if time, given := e.Fields.Peek("time").Uint(); given {
		if time < h.lastTime {
			h.ignored.Add("time")
		}
		h.lastTime = time
	}
	// Jepsen itself adds :node, and clients add what they like to a completion. Only an invocation must name the key.
	if e.Fields.Peek("node") != nil {
		h.ignored.Add("node")
	}
	if h.options.IndependentKeys || phase != Call {
		h.ignored.Check(e.Fields)
	} else {
		h.ignored.Check(e.Fields, "key")
	}
	return e.Fields.Err()
}

func (h *jepsenHistory) hold(e jepsen.Entry, process string) error {
	call, err := h.invoke(e)
	if err != nil {
		return err
	}
	call.client = h.client(e, process)
	h.pending[process] = call
	if h.heldBytes += len(process) + call.bytes(); len(h.pending) > maxOpen || h.heldBytes > maxHeldBytes {
		return fmt.Errorf("over the limit of %d invocations, or %d MiB of them, without a completion", maxOpen, maxHeldBytes>>20)
	}
	return nil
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
		const entryBytes = 64
		h.named[process], h.heldBytes = uint32(len(h.named)), h.heldBytes+entryBytes+len(process)
	}
	return h.named[process]
}
