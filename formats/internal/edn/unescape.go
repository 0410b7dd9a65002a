package edn

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// lineEnds makes a string that spans lines the same however its file was saved.
var lineEnds = strings.NewReplacer("\r\n", "\n")

// unescape reads JSON's escapes, which are EDN's too. A string with others, such as a regular expression's, stays as it is written.
//
// Package json would turn every lone surrogate and stray byte into U+FFFD, and so make different values equal.
func unescape(text string) string {
	const escapes, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	var b []byte
	for rest := lineEnds.Replace(text); ; {
		plain, escape, found := strings.Cut(rest, `\`)
		if b = append(b, plain...); !found {
			return string(b)
		}
		r, isUnit := codeUnit(rest[len(plain):])
		if !isUnit {
			i := strings.IndexByte(escapes, escape[0])
			if i < 0 {
				return text
			}
			b, rest = append(b, meanings[i]), escape[1:]
			continue
		}
		rest = rest[len(plain)+unitBytes:]
		low, _ := codeUnit(rest)
		switch pair := utf16.DecodeRune(r, low); {
		case pair != utf8.RuneError:
			b, rest = utf8.AppendRune(b, pair), rest[unitBytes:]
		case utf16.IsSurrogate(r):
			// The three bytes that UTF-8 would have for it.
			b = append(b, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
}

const unitBytes = len(`\u0000`)

// codeUnit reads the \u escape that text begins with.
func codeUnit(text string) (r rune, ok bool) {
	if len(text) < unitBytes || !strings.HasPrefix(text, `\u`) {
		return 0, false
	}
	n, err := strconv.ParseUint(text[2:unitBytes], 16, 16)
	return rune(n), err == nil
}
