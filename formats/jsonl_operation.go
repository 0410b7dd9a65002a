package formats

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/stampede/stampede/formats/internal/edn"
)

// shortLine is one Operation in the short form.
type shortLine struct {
	Client uint32 `json:"client"`
	Op     string `json:"op"`
	// Kind and Command belong to an Action.
	Kind     string          `json:"kind,omitempty"`
	Command  uint64          `json:"command,omitempty"`
	Path     uint16          `json:"path,omitempty"`
	Snapshot uint16          `json:"snapshot,omitempty"`
	Block    *uint64         `json:"block,omitempty"`
	Count    uint32          `json:"count,omitempty"`
	Key      json.RawMessage `json:"key,omitempty"`
	Expect   json.RawMessage `json:"expect,omitempty"`
	Amount   json.RawMessage `json:"amount,omitempty"`
	// Attempt and Generation belong to an Insert.
	Attempt    json.RawMessage `json:"attempt,omitempty"`
	Generation uint64          `json:"generation,omitempty"`
	Value      json.RawMessage `json:"value,omitempty"`
	Seen       json.RawMessage `json:"seen,omitempty"`
	Call       int64           `json:"call"`
	Return     *int64          `json:"return,omitempty"`
	Outcome    string          `json:"outcome"`
	flagFields
	Text  string   `json:"text,omitempty"`
	Code  string   `json:"code,omitempty"`
	Error string   `json:"error,omitempty"`
	ID    uint64   `json:"id"`
	Rows  []uint64 `json:"rows"`
	// Exact repeats the operation as rows of the long form, where the keys above would lose something.
	Exact []*rowLine `json:"exact,omitempty"`
}

// MarshalJSON writes o as a line of the short form of JSON Lines, with its ID and rows.
func (o Operation) MarshalJSON() ([]byte, error) {
	line := encodeOperation(&o)
	text, err := json.Marshal(line)
	var back Operation
	if err != nil || back.UnmarshalJSON(text) == nil && sameEvent(&back.Call, &o.Call) && sameEvent(&back.Outcome, &o.Outcome) {
		return text, err
	}
	line.Exact = []*rowLine{encodeRow(&o.Call)}
	if o.Outcome.Phase != 0 {
		line.Exact = append(line.Exact, encodeRow(&o.Outcome))
	}
	return json.Marshal(line)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (o *Operation) UnmarshalJSON(text []byte) error {
	v, err := new(edn.Parser).ParseJSON(text)
	if err != nil || v.Kind() == edn.Nil {
		return err
	}
	var r edn.Record
	r.Reset(v)
	*o = Operation{}
	if exact := slices.Collect(r.Peek("exact").Items()); len(exact) > 0 {
		var row edn.Record
		for i, e := range []*Event{&o.Call, &o.Outcome}[:min(len(exact), 2)] {
			row.Reset(exact[i])
			ranged := row.Peek("block") != nil && row.Uint("count", 1, maxCount) != 0
			if *e = decodeRow(&row, ranged, Version); row.Err() != nil {
				return row.Err()
			}
		}
	} else {
		o.Call, o.Outcome = decodeOperation(&r, modelOfLine(&r), Version)
		o.Call.ID = r.Uint("id", 0, math.MaxUint64)
	}
	if o.Outcome.Phase != 0 {
		o.Outcome.ID, o.Outcome.Op, o.Outcome.Client = o.Call.ID, o.Call.Op, o.Call.Client
		o.Outcome.Block, o.Outcome.Count = o.Call.Block, o.Call.Count
		o.Outcome.Path, o.Outcome.Snapshot = o.Call.Path, o.Call.Snapshot
	}
	rows := slices.Collect(r.Peek("rows").Items())
	for i, row := range []*uint64{&o.CallRow, &o.OutcomeRow}[:min(len(rows), 2)] {
		*row = r.Bits("rows", rows[i])
	}
	return r.Err()
}

// modelOfLine tells the model from one line that encodeOperation wrote.
func modelOfLine(r *edn.Record) Model {
	switch op := decodeOp(r); {
	case op == Increment || op == Insert || op == Scan:
		return ModelCounter
	case r.Peek("key") != nil || op == CAS || op == Append:
		return ModelKV
	case op == Read && r.Peek("block") == nil:
		return ModelCounter
	}
	return ModelBlock
}

// sameEvent leaves out what an outcome only repeats.
func sameEvent(a, b *Event) bool {
	return a.Phase == b.Phase && a.TimeNs == b.TimeNs && a.Value == b.Value && a.Flags == b.Flags &&
		slices.Equal(a.Seen, b.Seen) && textsOf(a) == textsOf(b) &&
		(a.Phase != Call || a.Block == b.Block && a.Count == b.Count && a.Path == b.Path && a.Snapshot == b.Snapshot)
}

func encodeOperation(o *Operation) *shortLine {
	call, outcome := &o.Call, &o.Outcome
	asked, told := textsOf(call), textsOf(outcome)
	line := &shortLine{
		Client: call.Client, Op: nameOf(opNames, call.Op), Call: call.TimeNs, Outcome: phaseNames[Unknown],
		flagFields: encodeFlags(call.Flags | outcome.Flags), Text: asked.Text, Code: told.Code, Error: told.Text,
		ID: call.ID, Rows: []uint64{o.CallRow}, Seen: encodeSeen(outcome.Seen), Path: call.Path, Snapshot: call.Snapshot,
	}
	if outcome.Phase != 0 {
		line.Return, line.Outcome, line.Rows = &outcome.TimeNs, nameOf(phaseNames, outcome.Phase), append(line.Rows, o.OutcomeRow)
	}
	switch {
	case call.Op == Action:
		line.Kind, line.Command = asked.Key, call.Value
	case call.Count > 0:
		line.Block = &call.Block
		if call.Count > 1 {
			line.Count = call.Count
		}
		if call.Op == Write {
			line.Value = encodeNumber(call.Value, false)
		} else if seen := outcome.Seen; len(seen) == 1 && seen[0] == (Run{Value: seen[0].Value, Count: call.Count}) {
			line.Value, line.Seen = encodeNumber(seen[0].Value, false), nil
		}
	case call.Op == Write || call.Op == CAS || call.Op == Append || call.Op == Read && outcome.Flags&HasValue == 0 && asked.Key+told.Data != "":
		line.Key, line.Expect, line.Value = encodeData(asked.Key), encodeData(asked.Expect), encodeData(asked.Data+told.Data)
		if line.Key == nil {
			line.Key = encodeData("nil")
		}
	default:
		line.Key, line.Generation = encodeData(asked.Key), call.Block
		if call.Flags&HasValue != 0 && call.Op == Insert {
			line.Attempt = encodeNumber(call.Value, true)
		} else if call.Flags&HasValue != 0 {
			line.Amount = encodeNumber(call.Value, true)
		}
		if outcome.Flags&HasValue != 0 {
			line.Value = encodeNumber(outcome.Value, true)
		}
	}
	return line
}

// encodeData writes a keyed value as JSON. One that JSON has no word for, such as a keyword, becomes a string.
func encodeData(text string) json.RawMessage {
	switch content, err := strconv.Unquote(text); {
	case err == nil:
		text = content
	case text == "":
		return nil
	case text == "nil":
		return json.RawMessage("null")
	case json.Valid([]byte(text)):
		return json.RawMessage(text)
	}
	quoted, _ := json.Marshal(text) // A string always marshals.
	return quoted
}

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

// decodeOperation reads a line of the short form. The outcome's Phase is 0 if it has no return.
func decodeOperation(r *edn.Record, model Model, version int) (call, outcome Event) {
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
	asked := Detail{Text: r.Peek("text").Text()}
	told := Detail{Code: r.Peek("code").Text(), Text: r.Peek("error").Text()}
	if version > 1 {
		decodeRoute(r, &call)
	}
	switch {
	case call.Op == Crash || call.Op == Recover || call.Op == Action:
		decodeAction(r, &call, &outcome, &asked)
	case model == ModelBlock:
		decodeBlock(r, &call, &outcome)
	case model == ModelCounter:
		if decodeCounter(r, &call, &outcome); r.Peek("key").Given() {
			asked.Key = r.Peek("key").Canonical()
		}
	default:
		decodeKeyed(r, &call, outcome.Phase, &asked, &told)
	}
	if call.Detail = detailOf(asked); outcome.Phase != 0 {
		outcome.Detail = detailOf(told)
	}
	return call, outcome
}

func decodeOutcome(r *edn.Record) Phase {
	if v := r.Get("outcome"); v != nil {
		return OK + Phase(r.Choice("outcome", v, phaseNames[OK:Unknown+1]))
	}
	// To take a failure under another name for a success would accuse the system.
	for _, name := range [...]string{"status", "result", "type"} {
		switch word := r.Peek(name).Name(); word {
		case "fail", "failed", "unknown", "info", "error", "timeout":
			r.Failf(`%q is %q, but "outcome" is missing and would be "ok": give it as "ok", "fail" or "unknown"`, name, word)
		}
	}
	return OK
}

func decodeAction(r *edn.Record, call, outcome *Event, asked *Detail) {
	if call.Op != Recover && outcome.Phase == OK {
		outcome.Flags = decodeFlags(r, Fenced)
	}
	if call.Op == Action {
		asked.Key, call.Value = r.Get("kind").Name(), r.Uint("command", 0, math.MaxUint64)
	}
}

func decodeBlock(r *edn.Record, call, outcome *Event) {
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
		outcome.Seen = decodeSeen(r, r.Peek("seen"))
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

func decodeCounter(r *edn.Record, call, outcome *Event) {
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
		outcome.Seen = decodeSeen(r, r.Get("seen"))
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
