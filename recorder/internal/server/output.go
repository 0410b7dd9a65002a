package server

import (
	"strings"
	"sync"
	"unicode"
)

const (
	tailBytes = 4 << 10
	tailLines = 20
)

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if excess := len(t.data) - tailBytes; excess > 0 {
		t.data = append(t.data[:0], t.data[excess:]...)
	}
	return len(p), nil
}

// String gives the last lines, indented, without anything that would steer a terminal.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.data), func(r rune) bool { return r == '\n' || r == '\r' })
	var text strings.Builder
	for _, line := range lines[max(len(lines)-tailLines, 0):] {
		text.WriteString("\n    " + strings.Map(printable, line))
	}
	return text.String()
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

// outputError is an error together with a command's last output.
type outputError struct {
	cause  error
	output string
}

func (e *outputError) Unwrap() error { return e.cause }

func (e *outputError) Error() string {
	if e.output == "" {
		return e.cause.Error() + "; the command printed nothing"
	}
	return e.cause.Error() + "\nthe command's last output:" + e.output
}
