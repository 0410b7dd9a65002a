package keyed

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
)

// values turns the texts of a log into the values of its registers.
type values struct {
	// blank says that nil and the empty string are one value, as stores differ in how they report a missing key.
	blank   bool
	initial string
}

func valuesOf(h formats.Header) values {
	return values{blank: h.Model == formats.ModelKV, initial: cmp.Or(h.Settings.Initial, "nil")}
}

// content is the form in which values are compared, and appended if the key has appends.
func (v values) content(text string, appends bool) string {
	if v.blank && (text == "nil" || text == `""`) {
		return ""
	}
	if appends && strings.HasPrefix(text, `"`) {
		if content, err := strconv.Unquote(text); err == nil {
			return content
		}
	}
	return text
}

// hash stands for a text, so that a value of any size takes 8 bytes. The first
// value is 0, the one that stamp order lets repeat. Two texts with one hash
// could only hide a fault, and only that of a read which confused those two.
func (v values) hash(text string) uint64 {
	if text = v.content(text, false); text == v.content(v.initial, false) {
		return 0
	}
	return max(xxh3.HashString(text), 1)
}

// spell numbers the values of a history by their contents, which it keeps as its Texts.
func (v values) spell(h linearize.History, texts map[uint64]string, appends bool) linearize.History {
	h.Texts = []string{v.content(v.initial, appends)}
	numbers := map[string]uint64{h.Texts[0]: 0}
	number := func(hash uint64) uint64 {
		if hash == 0 {
			return 0
		}
		content := v.content(texts[hash], appends)
		if _, met := numbers[content]; !met {
			numbers[content], h.Texts = uint64(len(h.Texts)), append(h.Texts, content)
		}
		return numbers[content]
	}
	for i := range h.Ops {
		h.Ops[i].Value, h.Ops[i].Expect = number(h.Ops[i].Value), number(h.Ops[i].Expect)
	}
	return h
}

// key is one register. Its operations are in call order, and their times are rows of the log counted from 1.
type key struct {
	linearize.History
	name    string
	appends bool
	// isRow says that it is a row of a SQL table.
	isRow bool
	// kept counts the operations that had an effect or saw a value.
	kept int
}

func (k *key) title() string {
	switch {
	case k.isRow:
		return "row " + k.name
	case k.name == "":
		return "the register"
	}
	return "key " + describe.Value(k.name)
}

// disagreement is the reason to give if the plain model accepts the key's witness.
func (k *key) disagreement() string {
	return "two searches disagree about " + k.title() + ": please report this as a bug in Stampede, with the history"
}

// entry is an operation while the log is being read.
type entry struct {
	call, ret     int64
	value, expect uint64
	client, key   uint32
	kind          linearize.Kind
	failed        bool
}

func (e *entry) matters() bool {
	return !e.failed && (e.kind != linearize.Read || e.ret != linearize.Never)
}

var kinds = [...]linearize.Kind{formats.Read: linearize.Read, formats.Write: linearize.Write, formats.CAS: linearize.CAS, formats.Append: linearize.Append}

// history is a log sorted by key.
type history struct {
	values
	keys   []*key
	byName map[string]uint32
	// entries is indexed by ID, in chunks so that it is never copied as it grows.
	entries [][]entry
	// texts is by hash, and only kept under the model that has appends.
	texts map[uint64]string

	calls, succeeded, failed, observations int64
	heldBytes                              int64
	// full says that only a prefix of the log is held. Any prefix is a history.
	full bool
}

const (
	chunkEntries = 1 << 10
	// operationBytes is for an entry and its copy in its key. The indexes that decide a key take the entry's place.
	operationBytes = int64(unsafe.Sizeof(entry{}) + unsafe.Sizeof(linearize.Op{}))
	// What a key and a text take besides their own bytes, rounded up.
	keyBytes, textBytes = 320, 64
	collectAboveBytes   = 32 << 20
)

// gather reads the log to its end, and keeps as much as fits in limitBytes, where 0 means all.
func gather(ctx context.Context, log formats.Reader, limitBytes int64) (*history, error) {
	h := &history{values: valuesOf(log.Header()), byName: map[string]uint32{}}
	if log.Header().Model == formats.ModelKV {
		h.texts = map[uint64]string{}
	}
	err := reread.Events(ctx, log, func(e *formats.Event, row uint64) error {
		if h.full = limitBytes > 0 && h.heldBytes > limitBytes; !h.full && e.Phase != formats.Note {
			h.add(e, int64(row)+1)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return h, h.distribute()
}

func detail(e *formats.Event) formats.Detail {
	if e.Detail == nil {
		return formats.Detail{}
	}
	return *e.Detail
}

func (h *history) add(e *formats.Event, now int64) {
	d := detail(e)
	if e.Phase == formats.Call {
		o := entry{call: now, ret: linearize.Never, client: e.Client, key: h.key(d.Key), kind: kinds[e.Op]}
		if e.Op != formats.Read {
			o.value = h.value(d.Data)
		}
		if e.Op == formats.CAS {
			o.expect = h.value(d.Expect)
		}
		if e.Op == formats.Append {
			h.keys[o.key].appends = true
		}
		if h.calls%chunkEntries == 0 {
			h.entries = append(h.entries, make([]entry, 0, chunkEntries))
		}
		h.entries[len(h.entries)-1] = append(h.entries[len(h.entries)-1], o)
		h.calls++
		h.heldBytes += operationBytes
		return
	}
	switch o := &h.entries[e.ID/chunkEntries][e.ID%chunkEntries]; e.Phase {
	case formats.OK:
		if o.ret = now; o.kind == linearize.Read {
			o.value = h.value(d.Data)
		}
		if h.succeeded++; o.kind == linearize.Read || o.kind == linearize.CAS {
			h.observations++
		}
	case formats.Fail:
		o.failed = true
		h.failed++
	default:
	}
}

func (h *history) value(text string) uint64 {
	hash := h.hash(text)
	if _, met := h.texts[hash]; h.texts != nil && !met {
		h.texts[hash] = text
		h.heldBytes += int64(textBytes + len(text))
	}
	return hash
}

func (h *history) key(name string) uint32 {
	n, met := h.byName[name]
	if !met {
		n = uint32(len(h.keys))
		h.byName[name], h.keys = n, append(h.keys, &key{name: name})
		h.heldBytes += int64(keyBytes + len(name))
	}
	return n
}

// distribute moves the entries to their keys, without those that had no effect and saw nothing.
func (h *history) distribute() error {
	for _, chunk := range h.entries {
		for i := range chunk {
			if chunk[i].matters() {
				h.keys[chunk[i].key].kept++
			}
		}
	}
	for _, k := range h.keys {
		k.Ops = make([]linearize.Op, 0, k.kept)
	}
	for n, chunk := range h.entries {
		for i, e := range chunk {
			k, id := h.keys[e.key], uint64(n*chunkEntries+i)
			// No joining of texts would explain the reads of a list.
			if text := h.texts[e.value]; k.appends && isCollection(text) {
				return fmt.Errorf("operation %d of client %d: %s holds %s, but the kv model appends only to strings", id, e.client, k.title(), describe.Value(text))
			}
			if e.matters() {
				k.Ops = append(k.Ops, linearize.Op{ID: id, Client: e.client, Kind: e.kind, Call: e.call, Return: e.ret, Value: e.value, Expect: e.expect})
			}
		}
		h.entries[n] = nil
	}
	for _, k := range h.keys {
		if k.appends {
			k.History = h.spell(k.History, h.texts, true)
		}
		k.History = k.WithoutSpares()
	}
	// The collector last saw the history twice over, and would let garbage grow to as much again.
	if h.entries, h.texts, h.byName = nil, nil, nil; h.heldBytes > collectAboveBytes {
		runtime.GC()
	}
	return nil
}

func isCollection(text string) bool {
	return slices.ContainsFunc([]string{"[", "{", "#{"}, func(opening string) bool { return strings.HasPrefix(text, opening) })
}
