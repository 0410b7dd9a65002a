package server

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	tailLines = 20
	// An excerpt has so many lines before and from each line that may report a death, up to a limit.
	linesBefore, linesFrom, maxExcerptLines = 4, 24, 120
	// maxLineBytes holds any address that a command may print, and maxShownBytes is what is kept for people.
	maxLineBytes  = 64 << 10
	maxShownBytes = 400
)

// transcript keeps the end of a command's output, and the parts that may report a death:
// a Go program's stacks, or a busy server's log, would push those out of the end.
type transcript struct {
	mu            sync.Mutex
	tail, excerpt []string
	// wanted counts the further lines that the excerpt takes, and skipped those since its last.
	wanted, skipped int
}

func (t *transcript) add(line []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shown := shorten(line)
	if mayReportDeath(shown) {
		t.excerpt = append(t.excerpt, t.tail[len(t.tail)-min(t.skipped, linesBefore):]...)
		t.wanted, t.skipped = linesFrom, 0
	}
	if t.wanted > 0 {
		t.excerpt, t.wanted = append(t.excerpt, shown), t.wanted-1
		t.excerpt = t.excerpt[:min(len(t.excerpt), maxExcerptLines)]
	} else {
		t.skipped++
	}
	t.tail = append(t.tail[max(len(t.tail)+1-tailLines, 0):], shown)
}

func (t *transcript) lines() (tail, excerpt []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.tail), slices.Clone(t.excerpt)
}

// shorten leaves nothing that would steer a terminal. It cuts between words, since half a secret would escape its mask.
func shorten(line []byte) string {
	text := string(line)
	if len(line) > maxShownBytes {
		text = string(line[:bytes.LastIndexByte(line[:maxShownBytes], ' ')+1]) + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// stream splits one of a command's outputs into the lines that are not blank.
type stream struct {
	to            *transcript
	last, partial []byte
}

func (s *stream) write(p []byte) {
	for len(p) > 0 {
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			end = len(p)
		}
		s.partial = append(s.partial, p[:min(end, maxLineBytes-len(s.partial))]...)
		if end == len(p) {
			return
		}
		s.endLine()
		p = p[end+1:]
	}
}

func (s *stream) endLine() {
	line := bytes.TrimPrefix(s.partial, []byte("\uFEFF"))
	if trimmed := bytes.TrimSpace(line); len(trimmed) > 0 {
		s.to.add(line)
		s.last = append(s.last[:0], trimmed...)
	}
	s.partial = s.partial[:0]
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
