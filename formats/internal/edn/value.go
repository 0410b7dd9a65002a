// Package edn parses the entries of text histories, in EDN or JSON, into one
// kind of tree, so that a value means the same in either.
//
// Histories come from strangers and run to millions of entries, so every entry
// is bounded in size and depth, errors carry an offset, and nothing is allocated
// per value. It also takes what Clojure prints beyond EDN, such as the
// hexadecimal address in #object[...], which Jepsen leaves in error fields.
package edn

import (
	"iter"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds. Absent is that of the nil Value.
const (
	Absent Kind = iota
	Nil
	// Atom is a number, boolean, symbol or character.
	Atom
	Keyword
	String
	// List is also a vector and a JSON array.
	List
	Set
	Map
)

type node struct {
	text string
	// size counts this node and all below it.
	size int32
	kind Kind
}

// Value is a tree in prefix order. It is valid until its Parser is used again.
type Value []node

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Absent
	}
	return v[0].kind
}

// Given reports whether v is neither absent nor nil.
func (v Value) Given() bool { return v.Kind() > Nil }

// Items yields the members of a List or Set, or a Map's keys and values in turn.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i := int32(1); int(i) < len(v); i += v[i].size {
			if !yield(v[i : i+v[i].size]) {
				return
			}
		}
	}
}

// Pair returns the members of a List of two.
func (v Value) Pair() (first, second Value, ok bool) {
	if v.Kind() != List || len(v) < 3 {
		return nil, nil, false
	}
	first, second = v[1:1+v[1].size], v[1+v[1].size:]
	if len(second) == 0 || int(second[0].size) != len(second) {
		return nil, nil, false
	}
	return first, second, true
}

// Name returns a keyword, string or symbol bare and in lower case.
func (v Value) Name() string {
	if len(v) == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(v[0].text, ":"))
}

// Text returns a String's content, nothing for nil, and otherwise the Canonical text.
func (v Value) Text() string {
	switch v.Kind() {
	case Absent, Nil:
		return ""
	case String:
		return strings.Clone(v[0].text)
	default:
		return v.Canonical()
	}
}

// Message is Text for people, in which bytes that are not UTF-8 need not be told apart.
func (v Value) Message() string { return strings.ToValidUTF8(v.Text(), "\ufffd") }

// Int returns v as a whole number, however it is spelt.
func (v Value) Int() (int64, bool) {
	if v.Kind() != Atom {
		return 0, false
	}
	n, err := strconv.ParseInt(v[0].text, 10, 64)
	if err != nil {
		n, err = strconv.ParseInt(canonicalAtom(v[0].text), 10, 64)
	}
	return n, err == nil
}

// Uint is Int for the unsigned range.
func (v Value) Uint() (uint64, bool) {
	if v.Kind() != Atom {
		return 0, false
	}
	n, err := strconv.ParseUint(v[0].text, 10, 64)
	if err != nil {
		n, err = strconv.ParseUint(canonicalAtom(v[0].text), 10, 64)
	}
	return n, err == nil
}

// Canonical returns EDN text that is the same for equal values: numbers have
// one spelling, maps and sets are sorted, and strings are quoted as in Go.
func (v Value) Canonical() string {
	switch v.Kind() {
	case Absent, Nil:
		return "nil"
	case Atom:
		return strings.Clone(canonicalAtom(v[0].text))
	case Keyword:
		return strings.Clone(v[0].text)
	case String:
		return strconv.Quote(v[0].text)
	default:
	}
	var items []string
	for item := range v.Items() {
		items = append(items, item.Canonical())
	}
	switch v.Kind() {
	case Set:
		slices.Sort(items)
		return "#{" + strings.Join(items, " ") + "}"
	case Map:
		var entries []string
		for entry := range slices.Chunk(items, 2) {
			entries = append(entries, strings.Join(entry, " "))
		}
		slices.Sort(entries)
		return "{" + strings.Join(entries, ", ") + "}"
	default:
		return "[" + strings.Join(items, " ") + "]"
	}
}

// Brief is Canonical cut to a length that suits a message.
func (v Value) Brief() string {
	const maxBytes = 40
	if len(v) > maxBytes {
		return map[Kind]string{List: "[...]", Set: "#{...}", Map: "{...}"}[v.Kind()]
	}
	text := v.Canonical()
	if len(text) > maxBytes {
		text = text[:maxBytes] + "..."
	}
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

// number bounds digits and exponent, since big.Rat would expand them in full.
var number = regexp.MustCompile(`^[+-]?(0[xX][[:xdigit:]]{1,40}|\d{1,80}(\.\d{0,80})?([eE][+-]?[0-2]?\d)?)[NM]?$`)

// canonicalAtom makes 1, 1N and 1.0 equal: a value that went through JSON or a
// database may come back as any of them, and that is no fault of the system's.
func canonicalAtom(text string) string {
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return strings.ToLower(text)
	}
	if text == "0" || text[0] != '0' && strings.Trim(text, "0123456789") == "" || !number.MatchString(text) {
		return text
	}
	n, ok := new(big.Rat).SetString(strings.TrimRight(text, "NM"))
	if !ok {
		return text
	}
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
