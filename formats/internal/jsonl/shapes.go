package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/stampede/stampede/formats/internal/edn"
)

// Row is one event in the long form, field for field.
type Row struct {
	Event    string          `json:"event"`
	ID       *uint64         `json:"id,omitempty"`
	Time     *int64          `json:"time,omitempty"`
	Client   uint32          `json:"client,omitempty"`
	Op       string          `json:"op,omitempty"`
	Path     uint16          `json:"path,omitempty"`
	Snapshot uint16          `json:"snapshot,omitempty"`
	Block    *uint64         `json:"block,omitempty"`
	Count    *uint32         `json:"count,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	// HasValue is given only where the flag is not what the presence of a value implies.
	HasValue *bool           `json:"has_value,omitempty"`
	Seen     json.RawMessage `json:"seen,omitempty"`
	Flags
	Key    string  `json:"key,omitempty"`
	Data   string  `json:"data,omitempty"`
	Expect string  `json:"expect,omitempty"`
	Code   string  `json:"code,omitempty"`
	Text   string  `json:"text,omitempty"`
	Rows   *uint64 `json:"rows,omitempty"`
}

// Operation is one operation in the short form.
type Operation struct {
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
	Flags
	Text  string   `json:"text,omitempty"`
	Code  string   `json:"code,omitempty"`
	Error string   `json:"error,omitempty"`
	ID    uint64   `json:"id"`
	Rows  []uint64 `json:"rows"`
	// Exact repeats the operation as rows of the long form, where the keys above would lose something.
	Exact []*Row `json:"exact,omitempty"`
}

// Flags spells out every flag but HasValue, which the presence of a value stands for.
type Flags struct {
	FUA     bool `json:"fua,omitempty"`
	NoUnmap bool `json:"no_unmap,omitempty"`
	Replied bool `json:"replied,omitempty"`
	Fenced  bool `json:"fenced,omitempty"`
	Aborted bool `json:"aborted,omitempty"`
	Retry   bool `json:"retry,omitempty"`
}

// Data writes a keyed value as JSON. One that JSON has no word for, such as a keyword, becomes a string.
func Data(text string) json.RawMessage {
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

// Append adds the row and a newline to b. It refuses one that would not be read back as it is, so that no conversion loses a log in silence.
func (r *Row) Append(b *bytes.Buffer) error {
	if !utf8.ValidString(r.Key) || !utf8.ValidString(r.Data) || !utf8.ValidString(r.Expect) {
		return ErrNotUTF8
	}
	start := b.Len()
	err := NewEncoder(b).Encode(r)
	// A value takes two bytes at the least.
	if line := b.Bytes()[start:]; len(line) >= maxLineBytes {
		err = errLineSize
	} else if len(line) > edn.MaxValues {
		_, err = new(edn.Parser).ParseJSON(line)
	}
	if err != nil {
		return fmt.Errorf("it is too large for JSON Lines: %w", err)
	}
	return nil
}

// ErrNotUTF8 is for a text in which JSON would replace the stray bytes, and so could make two values one.
var ErrNotUTF8 = errors.New("it has a key or value that is not UTF-8, which JSON Lines cannot hold")

// NewEncoder writes lines for people to read, without the escapes that HTML would need.
func NewEncoder(b *bytes.Buffer) *json.Encoder {
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	return encoder
}
