package guest

import (
	"bytes"
	"io"
	"os"
	"strings"
	"unicode"
)

const (
	shownBytes = 16 << 10
	// shownLines is enough for a kernel panic and its cause.
	shownLines = 60
)

// console gathers what explains a failed guest: its serial console, which QEMU
// writes to file, and QEMU's own messages, which are written to the console itself.
type console struct {
	file     *os.File
	messages []byte
	// halted is called when KVM has given up. QEMU then pauses for ever.
	halted    func()
	lastWords string
}

func (c *console) Write(p []byte) (int, error) {
	if len(c.messages) < shownBytes {
		c.messages = append(c.messages, p...)
	}
	if bytes.Contains(c.messages, []byte("KVM internal error")) || bytes.Contains(c.messages, []byte("KVM: entry failed")) {
		c.halted()
	}
	return len(p), nil
}

// freeze sets lastWords, once QEMU is gone.
func (c *console) freeze() {
	defer c.file.Close()
	c.lastWords = quote("QEMU said", c.messages) + c.tail()
}

// tail quotes the end of the serial console, or is empty.
func (c *console) tail() string {
	sizeBytes, _ := c.file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(c.file, max(sizeBytes-shownBytes, 0), shownBytes))
	return quote("The guest's console ends with", text)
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
