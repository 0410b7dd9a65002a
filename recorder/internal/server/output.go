package server

import (
	"bytes"
	"strings"
	"sync"
	"unicode"
)

const (
	tailBytes    = 4 << 10
	tailLines    = 20
	maxLineBytes = 64 << 10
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

// lines gives the last lines, without anything that would steer a terminal.
func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.data), func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(len(lines)-tailLines, 0):]
	for i, line := range lines {
		lines[i] = strings.Map(printable, line)
	}
	return lines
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
	output []string
}

func (e *outputError) Unwrap() error { return e.cause }

func (e *outputError) Error() string {
	if len(e.output) == 0 {
		return e.cause.Error() + "; the command printed nothing"
	}
	return e.cause.Error() + "\nthe command's last output:\n    " + strings.Join(e.output, "\n    ")
}

// lineKeeper keeps the last line written to it that is not blank, up to maxLineBytes of it.
type lineKeeper struct {
	mu            sync.Mutex
	last, partial []byte
}

func (k *lineKeeper) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for line := range bytes.Lines(p) {
		k.partial = append(k.partial, line[:min(len(line), maxLineBytes-len(k.partial))]...)
		if line[len(line)-1] == '\n' {
			k.last, k.partial = k.latest(), nil
		}
	}
	return len(p), nil
}

func (k *lineKeeper) latest() []byte {
	if line := bytes.TrimSpace(bytes.TrimPrefix(k.partial, []byte("\uFEFF"))); len(line) > 0 {
		return line
	}
	return k.last
}

func (k *lineKeeper) String() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return string(k.latest())
}
