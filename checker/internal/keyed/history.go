package keyed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/stampede/stampede/formats"
)

// never is the end of an operation that may still take effect.
const never = math.MaxInt64

// operation is a call with its outcome. Rows of the log stand for time.
type operation struct {
	// data is what it wrote or, for a read, saw.
	data, expect    string
	failure         *formats.Detail
	id              uint64
	call, ret       int64
	callNs, replyNs int64
	client          uint32
	kind            formats.Op
	phase           formats.Phase
}

func (o *operation) ok() bool { return o.phase == formats.OK }

// end is the row by which o has taken effect.
func (o *operation) end() int64 {
	if o.ok() {
		return o.ret
	}
	return never
}

// mutates reports whether o may have changed the value.
func (o *operation) mutates() bool { return o.kind != formats.Read && o.phase != formats.Fail }

// observed returns the value that o found, if it took effect.
func (o *operation) observed() (value string, observes bool) {
	if o.kind == formats.CAS {
		return o.expect, o.phase != formats.Fail
	}
	return o.data, o.kind == formats.Read && o.ok()
}

// key is one register's operations, in call order.
type key struct {
	name, initial string
	ops           []*operation
	// blank says that nil and the empty string are one value, as stores differ in how they report a missing key.
	blank   bool
	appends bool
}

func (k *key) label() string { return cmp.Or(k.name, "nil") }

func (k *key) title() string {
	if k.name == "" {
		return "the register"
	}
	return "key " + brief(k.name)
}

// content turns a value's text into the form in which values are compared and appended.
func (k *key) content(text string) string {
	if k.blank && (text == "nil" || text == `""`) {
		return ""
	}
	if k.appends && strings.HasPrefix(text, `"`) {
		if content, err := strconv.Unquote(text); err == nil {
			return content
		}
	}
	return text
}

// with returns the same register with other operations.
func (k *key) with(ops []*operation) *key {
	other := *k
	other.ops = ops
	return &other
}

// withoutSpares keeps as many unknown writes of a value as there are operations
// that found it. The earliest can do all that the others could.
func (k *key) withoutSpares(ops []*operation) []*operation {
	if k.appends {
		return ops
	}
	wanted := map[string]int{}
	for _, o := range ops {
		if text, observes := o.observed(); observes {
			wanted[k.content(text)]++
		}
	}
	return slices.DeleteFunc(ops, func(o *operation) bool {
		if o.kind != formats.Write || o.ok() || !o.mutates() {
			return false
		}
		wanted[k.content(o.data)]--
		return wanted[k.content(o.data)] < 0
	})
}

// logged returns o as its log has it.
func (k *key) logged(o *operation) formats.Operation {
	asked, told := formats.Detail{Key: k.name, Expect: o.expect}, formats.Detail{}
	if o.failure != nil {
		told = *o.failure
	}
	if o.kind == formats.Read {
		told.Data = o.data
	} else {
		asked.Data = o.data
	}
	op := formats.Operation{
		Call:    formats.Event{ID: o.id, Phase: formats.Call, Op: o.kind, Client: o.client, TimeNs: o.callNs, Detail: &asked},
		CallRow: uint64(o.call),
	}
	if o.phase != 0 {
		op.Outcome = formats.Event{ID: o.id, Phase: o.phase, Op: o.kind, Client: o.client, TimeNs: o.replyNs, Detail: &told}
		op.OutcomeRow = uint64(o.ret)
	}
	return op
}

// history is a log sorted by key.
type history struct {
	header formats.Header
	keys   []*key
	byName map[string]*key
	open   map[uint64]*operation

	calls, succeeded, failed, observations int64
	heldBytes                              int64
	// full says that only a prefix of the log is held. Any prefix is a history.
	full bool
}

// What a history holds besides its texts, rounded up.
const (
	operationBytes = 128
	keyBytes       = 256
)

// gather reads the log to its end, and keeps as much as fits in limitBytes, where 0 means all.
func gather(ctx context.Context, log formats.Reader, limitBytes int64) (*history, error) {
	h := &history{header: log.Header(), byName: map[string]*key{}, open: map[uint64]*operation{}}
	for row := int64(0); ctx.Err() == nil; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			for _, k := range h.keys {
				k.ops = k.withoutSpares(k.ops)
			}
			return h, h.checkAppends()
		} else if err != nil {
			return nil, err
		}
		for i := 0; i < len(events) && !h.full; i, row = i+1, row+1 {
			if h.full = limitBytes > 0 && h.heldBytes > limitBytes; !h.full {
				h.add(&events[i], row)
			}
		}
	}
	return nil, ctx.Err()
}

func (h *history) add(e *formats.Event, row int64) {
	var d formats.Detail
	if e.Detail != nil {
		d = *e.Detail
	}
	switch e.Phase {
	case formats.Note:
		return
	case formats.Call:
		o := &operation{id: e.ID, kind: e.Op, client: e.Client, call: row, callNs: e.TimeNs, expect: d.Expect}
		if e.Op != formats.Read {
			o.data = d.Data
		}
		k := h.key(d.Key)
		k.ops, k.appends = append(k.ops, o), k.appends || e.Op == formats.Append
		h.open[e.ID] = o
		h.calls++
		h.heldBytes += int64(operationBytes + len(o.data) + len(o.expect))
		return
	case formats.OK:
		h.succeeded++
	case formats.Fail:
		h.failed++
	case formats.Unknown:
	}
	o := h.open[e.ID]
	delete(h.open, e.ID)
	o.phase, o.ret, o.replyNs = e.Phase, row, e.TimeNs
	if o.ok() && o.kind == formats.Read {
		o.data = d.Data
		h.heldBytes += int64(len(o.data))
	}
	if _, observes := o.observed(); observes && o.ok() {
		h.observations++
	}
	if d.Code != "" || d.Text != "" {
		o.failure = &formats.Detail{Code: d.Code, Text: d.Text}
		h.heldBytes += int64(operationBytes + len(d.Code) + len(d.Text))
	}
}

func (h *history) key(name string) *key {
	k := h.byName[name]
	if k == nil {
		k = &key{name: name, initial: cmp.Or(h.header.Settings["initial"], "nil"), blank: h.header.Model == formats.ModelKV}
		h.byName[name], h.keys = k, append(h.keys, k)
		h.heldBytes += int64(keyBytes + len(name))
	}
	return k
}

// checkAppends refuses appends to a list, whose reads no joining of texts would explain.
func (h *history) checkAppends() error {
	isCollection := func(o *operation) bool {
		return strings.HasPrefix(o.data, "[") || strings.HasPrefix(o.data, "{") || strings.HasPrefix(o.data, "#{")
	}
	for _, k := range h.keys {
		if i := slices.IndexFunc(k.ops, isCollection); k.appends && i >= 0 {
			o := k.ops[i]
			return fmt.Errorf("operation %d of client %d: %s holds %s, but the kv model appends only to strings", o.id, o.client, k.title(), brief(o.data))
		}
	}
	return nil
}
