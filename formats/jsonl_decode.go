package formats

import (
	"math"

	"github.com/stampede/stampede/formats/internal/edn"
)

func decodeOp(r *edn.Record) Op {
	v := r.Need("op")
	switch v.Name() {
	case "get":
		return Read
	case "put":
		return Write
	}
	return Op(r.Choice("op", v, opNames))
}

// operation reads a line of the short form. The outcome's Phase is 0 if it has no return.
func (d decoder) operation(r *edn.Record) (call, outcome Event) {
	call = Event{Phase: Call, Op: decodeOp(r), TimeNs: r.Int("call"), Client: uint32(r.Uint("client", 0, math.MaxUint32))}
	outcome.Phase = decodeOutcome(r)
	if outcome.Phase == Unknown {
		outcome.Flags = decodeFlags(r, Replied)
	}
	if outcome.Phase == Unknown && outcome.Flags == 0 && !r.Get("return").Given() {
		outcome.Phase = 0
	} else if outcome.TimeNs = r.Int("return"); outcome.TimeNs < call.TimeNs {
		r.Failf("it returns at %d, before its call at %d", outcome.TimeNs, call.TimeNs)
	}
	asked := Detail{Text: r.Peek("text").Message()}
	told := Detail{Code: r.Peek("code").Message(), Text: r.Peek("error").Message()}
	d.route(r, &call)
	switch {
	case call.Op == Crash || call.Op == Recover || call.Op == Action:
		decodeAction(r, &call, &outcome, &asked)
	case d.model == ModelBlock:
		d.block(r, &call, &outcome)
	case d.model == ModelCounter:
		if d.counter(r, &call, &outcome); r.Peek("key").Given() {
			asked.Key = r.Peek("key").Canonical()
		}
	default:
		decodeKeyed(r, &call, outcome.Phase, &asked, &told)
	}
	if call.Detail = detailOf(asked); outcome.Phase != 0 {
		outcome.Detail = detailOf(told)
	}
	// These are ours, and left over only where they have no bearing.
	r.Skip("value", "seen", "return", "replied", "fenced", "id", "rows", "exact")
	// An error with no outcome would be taken for a success.
	if told.Text != "" {
		d.ignored.Refuse(r, "error", "outcome")
	} else if told.Code != "" {
		d.ignored.Refuse(r, "code", "outcome")
	}
	d.checkRest(r, call.Op, "outcome")
	return call, outcome
}

func decodeOutcome(r *edn.Record) Phase {
	if v := r.Get("outcome"); v != nil {
		return OK + Phase(r.Choice("outcome", v, phaseNames[OK:Unknown+1]))
	}
	return OK
}

func decodeAction(r *edn.Record, call, outcome *Event, asked *Detail) {
	if call.Op != Recover && outcome.Phase == OK {
		outcome.Flags = decodeFlags(r, Fenced)
	}
	if call.Op == Action {
		asked.Key, call.Value = r.Get("kind").Name(), r.Uint("command", 0, math.MaxUint64)
		if asked.Key == "" && call.Snapshot != 0 {
			asked.Key = string(ActionSnapshot)
		}
	}
}

func (d decoder) block(r *edn.Record, call, outcome *Event) {
	if !hasRange(call.Op) {
		return
	}
	decodeRange(r, call)
	if call.Op == Read {
		call.Flags = decodeFlags(r, Retry)
	} else {
		call.Flags = decodeFlags(r, FUA|NoUnmap)
	}
	switch {
	case call.Op == Write:
		call.Value = decodeStamp(r)
	case call.Op != Read && call.Op != Extents || outcome.Phase != OK:
	case r.Peek("seen").Given():
		outcome.Seen = decodeSeen(r, r.Peek("seen"), d.ignored)
	default:
		outcome.Seen = []Run{{Value: decodeStamp(r), Count: call.Count}}
	}
}

func decodeStamp(r *edn.Record) uint64 {
	v := r.Need("value")
	n, ok := v.Uint()
	if !ok {
		r.Failf(`a block's "value" must be a whole number from 0 up, not %s; for other values pass --model register`, v.Brief())
	}
	return n
}

func (d decoder) counter(r *edn.Record, call, outcome *Event) {
	call.Block = r.Uint("generation", 0, math.MaxUint64)
	name := "amount"
	if call.Op == Insert {
		name = "attempt"
	}
	if v := r.Get(name); v.Given() {
		call.Value, call.Flags = r.Bits(name, v), HasValue
	}
	switch {
	case outcome.Phase != OK:
	case call.Op == Scan:
		outcome.Seen = decodeSeen(r, r.Get("seen"), d.ignored)
	case call.Op == Read || r.Get("value").Given():
		outcome.Value, outcome.Flags = r.Bits("value", r.Need("value")), HasValue
	}
}

func decodeKeyed(r *edn.Record, call *Event, phase Phase, asked, told *Detail) {
	key := r.Get("key")
	// A block stands in for a key, and block 0 is the one that a line need not name.
	if key == nil && r.Get("block").Canonical() != "0" {
		key = r.Get("block")
	}
	if key.Given() {
		asked.Key = key.Canonical()
	}
	if r.Peek("block") != nil && r.Uint("count", 1, maxCount) != 1 {
		r.Failf("only the block model has ranges")
	}
	switch {
	case call.Op == Zero:
		call.Op, asked.Data = Write, "0"
	case call.Op == Read && phase == OK:
		told.Data = r.Need("value").Canonical()
	case call.Op == Read:
	case call.Op == CAS && r.Get("expect") != nil:
		asked.Expect, asked.Data = r.Get("expect").Canonical(), r.Need("value").Canonical()
	case call.Op == CAS:
		old, next, isPair := r.Need("value").Pair()
		if !isPair {
			r.Failf(`a cas needs "expect" and "value", or a "value" of [old, new]`)
		}
		asked.Expect, asked.Data = old.Canonical(), next.Canonical()
	default:
		asked.Data = r.Need("value").Canonical()
	}
}
