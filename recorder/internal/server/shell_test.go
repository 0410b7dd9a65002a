package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSplitWords(t *testing.T) {
	for command, want := range map[string][]string{
		"  serve\t--queues 2 ":             {"serve", "--queues", "2"},
		`serve --name="a b" '' 'c "$d"'`:   {"serve", "--name=a b", "", `c "$d"`},
		"serve nbd+unix:///?socket=é.sock": {"serve", "nbd+unix:///?socket=é.sock"},
		"a && b":                           nil,
		"a >log":                           nil,
		`a "$HOME"`:                        nil,
		"a 'b":                             nil,
		" ":                                nil,
	} {
		if got, err := splitWords(command); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%q: %q, %v", command, got, err)
		}
	}
}

func TestOutputIsBoundedAndStaysText(t *testing.T) {
	var output transcript
	lines := stream{to: &output}
	for i := range 10_000 {
		lines.write(fmt.Appendf(nil, "\x1b[31mline %d %s\r\n", i, strings.Repeat("x", 1000)))
	}
	tail, _ := output.lines()
	text := (&outputError{errors.New("it died"), tail}).Error()
	if strings.Count(text, "line") != tailLines || !strings.HasSuffix(text, "line 9999 ...") || strings.ContainsAny(text, "\x1b\r") {
		t.Errorf("%q", text)
	}
}
