// Package secret keeps passwords and keys out of the files that people share.
//
// No pattern can recognise every secret. So of a command only the program's
// name is ever shown, and every value in it is masked where a server repeats it.
package secret

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const mask = "***"

var (
	// passwordIn matches a password with what stands around it, in one address. In
	// a URL it runs to the last @, since people forget to escape those before it.
	passwordIn = regexp.MustCompile(`(?is)(://[^/:\s]*:).+(@)|(password\s*=\s*)(?:'(?:\\.|[^'\\])*'?|[^\s&]+)`)
	// addressStart matches the start of a URL or of a list of PostgreSQL's settings.
	addressStart = regexp.MustCompile(`(?i)^[\s\x{feff}]*([a-z][\w+.:-]*://|(host|hostaddr|port|user|password|dbname|service|ssl\w+)\s*=)`)
)

// InAddress reports whether a word is an address with a password.
func InAddress(word string) bool {
	return addressStart.MatchString(word) && passwordIn.MatchString(word)
}

// Address returns an address without its password.
func Address(address string) string {
	return passwordIn.ReplaceAllString(address, "${1}${3}"+mask+"${2}")
}

// Addresses hides the passwords of addresses where text repeats them. It does not
// look for a password alone: masking the word "postgres" would give it away.
func Addresses(text string, addresses []string) string {
	for _, address := range addresses {
		for _, found := range passwordIn.FindAllString(address, -1) {
			masked, quoted := Address(found), strconv.Quote(found)
			text = strings.NewReplacer(found, masked, quoted[1:len(quoted)-1], masked).Replace(text)
		}
	}
	return text
}

// Values are texts that must not be shown.
type Values []string

// Mask hides every value in text. It leaves a short one alone inside a longer
// word, where the mask would tell what it hides.
func (values Values) Mask(text string) string {
	const longBytes = 8
	isWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if value == "" || !strings.Contains(text, value) {
			continue
		}
		parts := strings.Split(text, value)
		for i := range len(parts) - 1 {
			if len(value) < longBytes && (isWord(utf8.DecodeLastRuneInString(parts[i])) || isWord(utf8.DecodeRuneInString(parts[i+1]))) {
				parts[i] += value
			} else {
				parts[i] += mask
			}
		}
		text = strings.Join(parts, "")
	}
	return text
}
