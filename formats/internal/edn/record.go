package edn

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
)

// Record looks up the fields of a Map by name, in any letter case. It keeps the
// first error, so a caller reads all that it wants and then asks Err once.
type Record struct {
	whole  Value
	fields []field
	err    error
}

type field struct {
	name  string
	value Value
	read  bool
}

// Reset starts on a new Map.
func (r *Record) Reset(v Value) {
	r.whole, r.fields, r.err = v, r.fields[:0], nil
	if v.Kind() != Map {
		r.Failf("%s is not a map of keys to values", v.Brief())
		return
	}
	for rest := v[1:]; len(rest) > 0; {
		key := rest[:rest[0].size]
		value := rest[len(key) : len(key)+int(rest[len(key)].size)]
		r.fields = append(r.fields, field{name: key.Name(), value: value})
		rest = rest[len(key)+len(value):]
	}
}

// Value returns the Map.
func (r *Record) Value() Value { return r.whole }

// Err returns the first error since Reset.
func (r *Record) Err() error { return r.err }

// Failf records an error unless there is one already.
func (r *Record) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// Peek returns a field, or nil. A field that is given twice is an error.
func (r *Record) Peek(name string) (v Value) {
	for i := range r.fields {
		if f := &r.fields[i]; f.name == name {
			if v != nil {
				r.Failf("%q is given twice", name)
			}
			v, f.read = f.value, true
		}
	}
	return v
}

// Skip counts fields as read, for those that are known and can change nothing.
func (r *Record) Skip(names ...string) {
	for i := range r.fields {
		if f := &r.fields[i]; !f.read {
			f.read = slices.Contains(names, f.name)
		}
	}
}

// Unread yields the fields that nobody has asked for since Reset.
func (r *Record) Unread() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range r.fields {
			if f := &r.fields[i]; !f.read && !yield(f.name, f.value) {
				return
			}
		}
	}
}

// Get is Peek for a field whose absence could change a verdict. Unknown fields
// are ignored, but one that is a single slip from this missing one is an error.
func (r *Record) Get(name string) Value {
	v := r.Peek(name)
	if v == nil {
		for i := range r.fields {
			if typed := r.fields[i].name; OneSlip(typed, name) {
				r.Failf("%q is missing: is %q a misspelling of it? If not, give both", name, typed)
			}
		}
	}
	return v
}

// Need is Get for a field that must be there, though it may be nil.
func (r *Record) Need(name string) Value {
	v := r.Get(name)
	if v == nil {
		r.Failf("%q is missing", name)
	}
	return v
}

// Uint returns a field that holds a whole number up to limit, or else fallback if it is not Given.
func (r *Record) Uint(name string, fallback, limit uint64) uint64 {
	v := r.Get(name)
	if !v.Given() {
		return fallback
	}
	n, ok := v.Uint()
	if !ok || n > limit {
		r.Failf("%q must be a whole number from 0 to %d, not %s", name, limit, v.Brief())
	}
	return n
}

// Bits returns v, the field of that name, as 64 bits: a whole number, signed or not.
func (r *Record) Bits(name string, v Value) uint64 {
	if n, ok := v.Uint(); ok {
		return n
	}
	n, ok := v.Int()
	if !ok {
		r.Failf("%q must be a whole number, not %s", name, v.Brief())
	}
	return uint64(n)
}

// Int returns a field that must be there and hold a whole number.
func (r *Record) Int(name string) int64 {
	v := r.Need(name)
	n, ok := v.Int()
	if !ok {
		r.Failf("%q must be a whole number up to %d, not %s", name, int64(math.MaxInt64), v.Brief())
	}
	return n
}

// Bool returns a field that holds true or false, or else fallback if it is not Given.
func (r *Record) Bool(name string, fallback bool) bool {
	v := r.Get(name)
	if !v.Given() {
		return fallback
	}
	word := v.Name()
	if word != "true" && word != "false" {
		r.Failf("%q must be true or false, not %s", name, v.Brief())
	}
	return word == "true"
}

// Choice returns the index among words of v, the field of that name.
func (r *Record) Choice(name string, v Value, words []string) int {
	word := v.Name()
	if i := slices.Index(words, word); i >= 0 && word != "" {
		return i
	}
	r.Failf("%q must be one of %s, not %s", name, strings.Join(strings.Fields(strings.Join(words, " ")), ", "), v.Brief())
	return 0
}

// OneSlip reports whether typed is word with one letter after the first added,
// lost, changed or swapped with the next.
func OneSlip(typed, word string) bool {
	if typed == "" || typed[0] != word[0] {
		return false
	}
	for typed != "" && word != "" && typed[0] == word[0] {
		typed, word = typed[1:], word[1:]
	}
	switch len(typed) - len(word) {
	case 1:
		return typed[1:] == word
	case -1:
		return typed == word[1:]
	case 0:
		return len(word) > 0 && typed[1:] == word[1:] ||
			len(word) > 1 && typed[0] == word[1] && typed[1] == word[0] && typed[2:] == word[2:]
	}
	return false
}
