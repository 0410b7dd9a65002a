package server

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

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
