package guest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"
)

const (
	maxMessageBytes = 16 << 10
	maxConsoleBytes = 64 << 20
	// shownLines is enough for a kernel panic and its cause.
	shownLines = 60
)

// console gathers what explains a failed guest: its serial console, which QEMU writes to file, and QEMU's own messages.
type console struct {
	// halted is called when KVM has given up. QEMU then pauses for ever.
	halted func()

	mu             sync.Mutex
	file           *os.File
	text, messages []byte
}

// messageWriter takes QEMU's standard error.
type messageWriter struct{ *console }

func (c messageWriter) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.messages) < maxMessageBytes {
		c.messages = append(c.messages, p...)
	}
	if bytes.Contains(c.messages, []byte("KVM internal error")) || bytes.Contains(c.messages, []byte("KVM: entry failed")) {
		c.halted()
	}
	return len(p), nil
}

// Console returns what the kernel has printed from an offset on.
func (c *console) Console(fromBytes int) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	more, _ := io.ReadAll(io.LimitReader(c.file, int64(maxConsoleBytes-len(c.text)))) // A closed file has no more.
	c.text = append(c.text, more...)
	return c.text[fromBytes:len(c.text):len(c.text)]
}

// freeze reads the rest, once QEMU is gone.
func (c *console) freeze() {
	c.Console(0)
	_ = c.file.Close() // It was only read.
}

// Explain adds QEMU's messages and the end of the console to an error.
func (c *console) Explain(err error) error {
	text := c.Console(0)
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Errorf("%w%s%s", err, quote("QEMU said", c.messages), quote("The guest's console ends with", text))
}

// quote indents the last lines of text, without anything that a terminal would obey.
func quote(title string, text []byte) string {
	plain := strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return -1
	}, string(text)))
	if plain == "" {
		return ""
	}
	lines := strings.Split(plain, "\n")
	return "\n" + title + ":\n  " + strings.Join(lines[max(len(lines)-shownLines, 0):], "\n  ")
}
