package keyed

import (
	"fmt"
	"strconv"

	"github.com/anishathalye/porcupine"
	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/formats"
)

// plainModel says what is legal. Its state is the key's content.
func (k *key) plainModel() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return k.content(k.initial) },
		Step: func(state, input, _ any) (bool, any) {
			held, o := state.(string), input.(*operation)
			switch {
			case o.kind == formats.Read:
				return held == k.content(o.data), state
			case o.kind == formats.Append:
				return true, held + k.content(o.data)
			case o.kind == formats.CAS && held != k.content(o.expect):
				return !o.ok(), state
			}
			return true, k.content(o.data)
		},
		Hash:          func(state any) uint64 { return xxh3.HashString(state.(string)) },
		DescribeState: func(state any) string { return clip(k.text(state.(string)), maxDrawnRunes) },
		DescribeOperation: func(input, _ any) string {
			o := input.(*operation)
			text := map[formats.Op]string{formats.Read: "read %[1]s", formats.Write: "write %[1]s", formats.Append: "append %[1]s", formats.CAS: "cas %[2]s to %[1]s"}[o.kind]
			if !o.ok() {
				text += " (unknown)"
			}
			return fmt.Sprintf(text, clip(o.data, maxDrawnRunes), clip(o.expect, maxDrawnRunes))
		},
	}
}

const maxDrawnRunes = 120

// text is the reverse of content.
func (k *key) text(content string) string {
	if k.appends || content == "" {
		return strconv.Quote(content)
	}
	return content
}

// plainHistory leaves out what had no effect and saw nothing. An unknown
// operation returns after all the others, where taking effect is the same as not.
func (k *key) plainHistory() []porcupine.Operation {
	var last int64
	for _, o := range k.ops {
		last = max(last, o.call, o.ret)
	}
	var ops []porcupine.Operation
	for _, o := range k.ops {
		if o.ok() || o.mutates() {
			ops = append(ops, porcupine.Operation{ClientId: int(o.client), Input: o, Call: o.call, Return: min(o.end(), last+1)})
		}
	}
	return ops
}
