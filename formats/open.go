package formats

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stampede/stampede/formats/internal/jepsen"
	"github.com/stampede/stampede/formats/internal/jsonl"
)

// ReadOptions say what a text history does not say of itself.
type ReadOptions struct {
	// Model is the kind of system. If it is empty, the operations tell. The
	// Reader's Header has the last word: a log that names its model keeps it,
	// and JSON Lines of whole numbers under ModelRegister are a block log.
	Model Model
	// IndependentKeys says that each value in a Jepsen history is wrapped as [key value].
	IndependentKeys bool
	// IgnoreUnknownKeys takes a text with an unknown key even where a field that has a default is missing.
	IgnoreUnknownKeys bool
}

// Open is NewReader for a file, which the Reader's Close closes.
func Open(path string, o ReadOptions) (Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := NewReader(f, o)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return fileReader{r, f}, nil
}

type fileReader struct {
	Reader
	file *os.File
}

func (r fileReader) Close() error { return errors.Join(r.Reader.Close(), r.file.Close()) }

// IgnoredKeys names the first keys that r has met so far and does not know, for a report to show.
func IgnoredKeys(r Reader) []string {
	switch r := r.(type) {
	case fileReader:
		return IgnoredKeys(r.Reader)
	case *historyReader:
		return r.history.ignored.Names()
	case *rowReader:
		return r.decoder.ignored.Names()
	case *logReader:
		return r.ignored.Names()
	}
	return nil
}

// Again starts another reading of a history that NewReader has read to its end,
// without parsing it again. It is valid until r is closed, and nil for any other log.
func Again(r Reader) Reader {
	switch r := r.(type) {
	case fileReader:
		return Again(r.Reader)
	case *historyReader:
		return r.history.reader()
	}
	return nil
}

const zstdMagic = "\x28\xb5\x2f\xfd"

// NewReader reads a log in any form, which it tells from the content: a
// compressed Arrow log, JSON Lines, or a Jepsen history. It returns ErrCut if r
// is empty or ends inside a header. Histories without a total order of their
// own are read to the end, and checked for form, before it returns.
// Long ones are kept in a temporary file, so that no Reader's memory grows with its log.
func NewReader(r io.Reader, o ReadOptions) (Reader, error) {
	o.Model = Model(strings.ToLower(string(o.Model)))
	if _, known := modelOps[o.Model]; !known && o.Model != "" {
		return nil, fmt.Errorf("there is no model %.40q: choose block, counter, register, cas-register or kv", o.Model)
	}
	sizeBytes := regularSize(r)
	in := bufio.NewReaderSize(r, 64<<10)
	start, err := in.Peek(len(zstdMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(start) > 0 && strings.HasPrefix(zstdMagic, string(start)) {
		return NewLogReader(in)
	}
	t := &textInput{
		in:        bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), sniffBytes),
		start:     jepsen.Position{Line: 1, Column: 1},
		sizeBytes: sizeBytes,
	}
	head, err := t.head()
	if err != nil {
		return nil, err
	}
	byLines := isJSONLines(head) || !ednStart.Match(head)
	if byLines && !bytes.Contains(head, []byte("\n")) && bytes.Contains(bytes.TrimSpace(head), []byte("\r")) {
		return nil, jsonl.OnLine(t.start.Line, errors.New("it ends with a carriage return alone: save the file with LF or CRLF line ends"))
	}
	if isJSONLines(head) {
		return readJSONLines(t, o)
	}
	return readJepsen(t, head, o)
}

// regularSize returns the size of r if it is a file, and otherwise 0.
func regularSize(r io.Reader) int64 {
	if f, ok := r.(interface{ Stat() (os.FileInfo, error) }); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

const (
	// sniffBytes is how much of a text is looked at to tell its form.
	sniffBytes = 16 << 10
	// maxHistoryBytes bounds a text that has to be read to its end first.
	maxHistoryBytes = 1 << 30
)

var errHistorySize = fmt.Errorf("over the limit of %d GiB for a text history: split it by key, or write the long form of JSON Lines, which has no limit", maxHistoryBytes>>30)

// textInput is a text after its byte-order mark and leading space.
type textInput struct {
	in        *bufio.Reader
	start     jepsen.Position
	sizeBytes int64
	// leftBytes counts down once the text is known to be one of those.
	leftBytes int64
	held      bool
}

// head skips leading space, and shows what follows.
func (t *textInput) head() ([]byte, error) {
	for {
		window, err := t.in.Peek(sniffBytes)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(window) == 0 {
			return nil, fmt.Errorf("%w: it is empty", ErrCut)
		}
		space := window[:len(window)-len(bytes.TrimLeft(window, " \t\r\n"))]
		if len(space) == 0 {
			return window, nil
		}
		if last := bytes.LastIndexByte(space, '\n'); last >= 0 {
			t.start = jepsen.Position{Line: t.start.Line + bytes.Count(space, []byte("\n")), Column: len(space) - last}
		} else {
			t.start.Column += len(space)
		}
		if _, err := t.in.Discard(len(space)); err != nil {
			return nil, err
		}
	}
}

// hold applies the limit on size: to a file at once, and to a pipe as it is read.
func (t *textInput) hold() error {
	t.held, t.leftBytes = true, maxHistoryBytes
	if t.sizeBytes > maxHistoryBytes {
		return errHistorySize
	}
	return nil
}

func (t *textInput) Read(p []byte) (int, error) {
	n, err := t.in.Read(p)
	if t.leftBytes -= int64(n); t.held && t.leftBytes < 0 {
		return 0, errHistorySize
	}
	return n, err
}

var (
	jsonStart  = regexp.MustCompile(`^(\[\s*)?\{\s*"`)
	jepsenKeys = regexp.MustCompile(`(?i)"(f|process)"\s*:`)
	ownKeys    = regexp.MustCompile(`(?i)"(call|header)"\s*:`)
)

// isJSONLines tells Stampede's JSON from Jepsen's, leaning to Stampede's so
// that a first line with a mistake in it gets the message that fits.
func isJSONLines(head []byte) bool {
	first, _, _ := bytes.Cut(head, []byte("\n"))
	switch {
	case head[0] != '{':
		return false
	case len(head) == 1:
		return true
	case !jsonStart.Match(head):
		return false
	}
	return ownKeys.Match(first) || !jepsenKeys.Match(head)
}
