package text

import "testing"

func TestNothingSteersATerminal(t *testing.T) {
	for got, want := range map[string]string{
		Line("a\x1b[2J\u202eb\n", 100):    `a\x1b[2J\u202eb\n`,
		Line("abcdef", 3):                 "abc...",
		Lines("a\tb\r\nc\a"):              "a b\nc\\a",
		Quote("one\n\ntwo\rthree\x00", 2): "\n    two\n    three\\x00",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
