package formats

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/jepsen"
)

// invocation is a call that waits for its completion. As in Knossos, an
// argument that is nil is taken from the completion, if that is a success.
type invocation struct {
	// data is also the amount of an increment.
	key, data, expect string
	entry             int64
	client            uint32
	op                Op
	// bare says that a cas or an add has no arguments yet.
	bare bool
}

func (c *invocation) bytes() int { return len(c.key) + len(c.data) + len(c.expect) }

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

func (h *jepsenHistory) invoke(e jepsen.Entry) (call invocation, err error) {
	call.entry = h.entries
	if call.op, err = h.function(e); err != nil {
		return call, err
	}
	var value edn.Value
	// A read may leave its key to its completion.
	if call.key, value, err = h.unwrap(e); err != nil && (call.op != Read || e.Value.Given()) {
		return call, err
	}
	first, second, isPair := value.Pair()
	_, _, nested := second.Pair()
	// A register of pairs would be checked without complaint, and accused.
	wrapped := isPair && call.key == "" &&
		(call.op == Read && !second.Given() || call.op == CAS && nested && first.Kind() != edn.List && first.Given() || call.op == Increment)
	switch {
	case wrapped:
		return call, fmt.Errorf("the value %s looks like [key value]: pass --independent-keys", value.Brief())
	case call.op == Read:
		return call, nil
	case value == nil:
		return call, fmt.Errorf("the %s has no value", e.F.Name())
	case !value.Given():
		call.data, call.bare = "nil", call.op == CAS || call.op == Increment
		if call.op == CAS {
			call.expect = "nil"
		}
	default:
		call.expect, call.data, err = arguments(call.op, value)
	}
	return call, err
}

func arguments(op Op, value edn.Value) (expect, data string, err error) {
	switch old, next, isPair := value.Pair(); {
	case op == CAS && !isPair:
		return "", "", fmt.Errorf("a cas needs [old new], not %s", value.Brief())
	case op == CAS:
		return old.Canonical(), next.Canonical(), nil
	case op == Increment:
		if amount, whole := value.Int(); !whole || amount < 0 {
			return "", "", fmt.Errorf("a counter adds whole numbers from 0 up, not %s", value.Brief())
		}
	}
	return "", value.Canonical(), nil
}

func (h *jepsenHistory) complete(e jepsen.Entry, phase Phase, call *invocation) (err error) {
	if f := jepsenFunctions[e.F.Name()]; f.op != call.op {
		return fmt.Errorf("process %s completes %s, but invoked a %s", e.Process.Brief(), e.F.Brief(), opNames[call.op])
	}
	var told Detail
	if phase == OK && call.op == Read {
		told.Data, err = h.completeRead(e, call)
	} else if told.Text = e.Error.Message(); phase == OK {
		err = h.completeChange(e, call)
	}
	if err == nil {
		err = h.addCall(call, phase)
	}
	if err != nil {
		return err
	}
	return h.add(&Event{ID: uint64(call.entry), Phase: phase, TimeNs: h.entries, Detail: detailOf(told)}, 0)
}

func (h *jepsenHistory) completeRead(e jepsen.Entry, call *invocation) (data string, err error) {
	key, value, err := h.unwrap(e)
	switch _, whole := value.Int(); {
	case err != nil && call.key != "":
		return "", err
	case err != nil:
		return "", fmt.Errorf("neither the read nor its invocation names a key: %w", err)
	case value == nil:
		return "", errors.New("the read succeeded, but has no value")
	case !whole && value.Given() && h.model() == ModelCounter:
		return "", fmt.Errorf("a counter's read returns a whole number, not %s", value.Brief())
	}
	return value.Canonical(), call.onKey(key)
}

func (h *jepsenHistory) completeChange(e jepsen.Entry, call *invocation) error {
	if !e.Value.Given() {
		return nil
	}
	key, value, err := h.unwrap(e)
	if err == nil {
		err = call.onKey(key)
	}
	if err != nil || !value.Given() {
		return err
	}
	expect, data, err := arguments(call.op, value)
	if err != nil {
		return err
	}
	call.bare = false
	for _, argument := range [...]struct {
		invoked   *string
		completed string
	}{{&call.expect, expect}, {&call.data, data}} {
		if *argument.invoked == "nil" {
			*argument.invoked = argument.completed
		} else if argument.completed != "nil" && argument.completed != *argument.invoked {
			return fmt.Errorf("the %s was invoked with %.40q, but completes with %.40q: give the same value in both, or nil in one", e.F.Name(), *argument.invoked, argument.completed)
		}
	}
	return nil
}

// onKey takes the key of a completion, which may have none.
func (c *invocation) onKey(key string) error {
	if c.key == "" {
		c.key = key
	} else if key != "" && key != c.key {
		return fmt.Errorf("the %s was invoked on key %.40q, but completes on key %.40q", opNames[c.op], c.key, key)
	}
	return nil
}

// addCall takes an invocation once nothing more can be learned of it.
func (h *jepsenHistory) addCall(c *invocation, outcome Phase) error {
	if c.bare && outcome != Fail {
		return fmt.Errorf("entry %d: the %s may have taken effect, but its value is nil", c.entry+1, opNames[c.op])
	}
	asked := Detail{Key: c.key, Data: c.data, Expect: c.expect}
	call := Event{ID: uint64(c.entry), Phase: Call, Op: c.op, Client: c.client, TimeNs: c.entry}
	if c.op == Increment {
		// Only the nil of an add that failed is no number.
		call.Value, _ = strconv.ParseUint(c.data, 10, 64)
		call.Flags, asked.Data = HasValue, ""
	}
	call.Detail = detailOf(asked)
	return h.add(&call, 0)
}

// countRead moves a read's result to where a counter has it. A counter that
// does not exist yet reads as nil, which is 0.
func countRead(e *Event) error {
	if textsOf(e).Data == "" {
		return nil
	}
	v, _, _ := new(edn.Parser).Parse(e.Detail.Data)
	total, whole := v.Int()
	if !whole && v.Kind() != edn.Nil {
		return fmt.Errorf("entry %d: a counter's read returns a whole number, not %s", e.TimeNs+1, v.Brief())
	}
	e.Value, e.Flags, e.Detail = uint64(total), HasValue, nil
	return nil
}
