package formats

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
	"github.com/stampede/stampede/formats/internal/jsonl"
)

// The words of both forms of JSON Lines, indexed by their numbers in the log format.
var (
	opNames = []string{
		Read: "read", Write: "write", Zero: "zero", Discard: "discard", Flush: "flush", Crash: "crash", Recover: "recover",
		Increment: "increment", Insert: "insert", Scan: "scan", CAS: "cas", Append: "append", Action: "action", Reopen: "reopen", Extents: "extents",
	}
	phaseNames   = []string{Call: "call", OK: "ok", Fail: "fail", Unknown: "unknown", Note: "note"}
	contentNames = []string{
		Stamped: "stamped", Misplaced: "misplaced", OtherRun: "other-run", Garbage: "garbage", Untouched: "untouched", Mixed: "mixed",
		Base: "base", Unstated: "unstated", Undefined: "undefined",
	}
)

// nameOf returns nothing for a number that has no name, which a reader then refuses.
func nameOf[T ~uint8](names []string, n T) string {
	if int(n) >= len(names) {
		return ""
	}
	return names[n]
}

func encodeFlags(f Flags) jsonl.Flags {
	return jsonl.Flags{FUA: f&FUA != 0, NoUnmap: f&NoUnmap != 0, Replied: f&Replied != 0, Fenced: f&Fenced != 0, Aborted: f&Aborted != 0, Retry: f&Retry != 0}
}

// decodeFlags reads those of the wanted flags that r sets.
func decodeFlags(r *edn.Record, wanted Flags) (f Flags) {
	for _, known := range [...]struct {
		flag Flags
		name string
	}{{FUA, "fua"}, {NoUnmap, "no_unmap"}, {Replied, "replied"}, {Fenced, "fenced"}, {Aborted, "aborted"}} {
		if wanted&known.flag != 0 && r.Bool(known.name, false) {
			f |= known.flag
		}
	}
	// Histories older than this flag may count their attempts under the same key.
	if wanted&Retry != 0 && r.Peek("retry").Name() == "true" {
		f |= Retry
	}
	return f
}

// encodeSeen writes one stamped block as its number, and any other Run as an object.
func encodeSeen(seen []Run) json.RawMessage {
	if len(seen) == 0 {
		return nil
	}
	var b []byte
	for _, run := range seen {
		if b = append(b, ','); run == (Run{Value: run.Value, Count: 1}) {
			b = strconv.AppendUint(b, run.Value, 10)
			continue
		}
		b = strconv.AppendUint(append(b, `{"value":`...), run.Value, 10)
		if run.Count != 1 {
			b = strconv.AppendUint(append(b, `,"count":`...), uint64(run.Count), 10)
		}
		if run.Content != Stamped {
			b = strconv.AppendQuote(append(b, `,"content":`...), nameOf(contentNames, run.Content))
		}
		if run.Other != 0 {
			b = strconv.AppendInt(append(b, `,"other":`...), int64(run.Other), 10)
		}
		b = append(b, '}')
	}
	b[0] = '['
	return append(b, ']')
}

func decodeSeen(r *edn.Record, list edn.Value, keys *ignored.Keys) (seen []Run) {
	if list.Given() && list.Kind() != edn.List {
		r.Failf(`"seen" must be a list, not %s`, list.Brief())
		return nil
	}
	var fields edn.Record
	for item := range list.Items() {
		if item.Kind() != edn.Map {
			seen = append(seen, Run{Value: r.Bits("seen", item), Count: 1})
			continue
		}
		fields.Reset(item)
		run := Run{Count: uint32(fields.Uint("count", 1, math.MaxUint32))}
		if content := fields.Get("content"); content.Given() {
			run.Content = Content(fields.Choice("content", content, contentNames))
		}
		if value := fields.Get("value"); value.Given() || run.Content <= Misplaced {
			run.Value = fields.Bits("value", value)
		} else if run.Content == Base {
			run.Value = 1
		}
		if other := fields.Get("other"); other.Given() {
			run.Other = fields.Bits("other", other)
		}
		if keys.Check(&fields, "count"); fields.Err() != nil {
			r.Failf(`in "seen": %w`, fields.Err())
			return nil
		}
		seen = append(seen, run)
	}
	return seen
}

// encodeNumber writes a counter's numbers signed, and stamps unsigned.
func encodeNumber(n uint64, signed bool) json.RawMessage {
	if signed {
		return strconv.AppendInt(nil, int64(n), 10)
	}
	return strconv.AppendUint(nil, n, 10)
}

// textsOf returns e's Detail, or an empty one.
func textsOf(e *Event) Detail {
	if e.Detail == nil {
		return Detail{}
	}
	return *e.Detail
}

// detailOf is the reverse of textsOf.
func detailOf(d Detail) *Detail {
	if d == (Detail{}) {
		return nil
	}
	return new(d)
}

// decodeRange reads the range of a block operation.
func decodeRange(r *edn.Record, call *Event) {
	call.Block, call.Count = r.Uint("block", 0, maxBlock-1), uint32(r.Uint("count", 1, maxCount))
}

// decoder reads the lines of one text.
type decoder struct {
	model Model
	// version is 0 while it is not known. Only version 2 gives "path" and "snapshot" a meaning.
	version int
	ignored *ignored.Keys
}

func (d decoder) route(r *edn.Record, e *Event) {
	number := func(name string) uint16 {
		if d.version > 1 {
			return uint16(r.Uint(name, 0, math.MaxUint16))
		}
		v := r.Peek(name)
		n, ok := v.Uint()
		if v != nil && (!ok || n > math.MaxUint16) {
			d.ignored.Add(name)
			return 0
		}
		return uint16(n)
	}
	if d.version != 1 {
		e.Path, e.Snapshot = number("path"), number("snapshot")
	}
}

// checkRest deals with the keys of a call's line that were not read. defaults are the fields with one that every such line has.
func (d decoder) checkRest(r *edn.Record, op Op, defaults ...string) {
	for name := range r.Unread() {
		d.ignored.Refuse(r, name, slices.Concat(defaults, d.arguments(r, op))...)
		d.ignored.Add(name)
	}
}

// arguments lists those of an operation that have defaults.
func (d decoder) arguments(r *edn.Record, op Op) []string {
	switch {
	case d.model == ModelBlock && hasRange(op):
		return []string{"block", "count"}
	case op == Increment:
		return []string{"key", "amount"}
	case d.model != ModelCounter && r.Peek("block") != nil:
		// It stands in for a key.
		return nil
	case op == Read || op == Write || op == CAS || op == Append:
		return []string{"key"}
	}
	return nil
}
