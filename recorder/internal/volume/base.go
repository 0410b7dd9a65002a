package volume

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/stamp"
)

// Base is the image that a volume starts as. Past its end it is zeros, and the zero Base is all zeros.
type Base struct {
	file *os.File
	stat fs.FileInfo
	size int64
}

// ErrBaseChanged is wrapped by the error of a Base that something has written to.
var ErrBaseChanged = errors.New("a base must stay as it is, so give --base a copy that the target does not write to")

// OpenBase opens a raw image, for reading only.
func OpenBase(path string) (*Base, error) {
	stat, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("--base is a raw image or the word zeros: %w", err)
	} else if !stat.Mode().IsRegular() && stat.Mode().Type() != fs.ModeDevice {
		return nil, fmt.Errorf("--base %s is neither a regular file nor a block device", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}
	b := &Base{file: file, stat: stat}
	if b.size, err = file.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(fmt.Errorf("--base: %w", err), file.Close())
	}
	return b, nil
}

// SizeBytes is the length of the image.
func (b *Base) SizeBytes() int64 { return b.size }

// Close closes the image.
func (b *Base) Close() error {
	if b.file == nil {
		return nil
	}
	return b.file.Close()
}

// ReadAt always fills p.
func (b *Base) ReadAt(p []byte, offsetBytes int64) (int, error) {
	stored := min(max(b.size-offsetBytes, 0), int64(len(p)))
	clear(p[stored:])
	if stored == 0 {
		return len(p), nil
	}
	_, err := b.file.ReadAt(p[:stored], offsetBytes)
	if now, statErr := b.file.Stat(); statErr == nil && now.Mode().IsRegular() && (now.Size() != b.stat.Size() || !now.ModTime().Equal(b.stat.ModTime())) {
		err = ErrBaseChanged
	}
	if err != nil {
		return 0, fmt.Errorf("--base %s changed or failed during the run: %w", b.file.Name(), err)
	}
	return len(p), nil
}

// Marker finds a Base in what was read. It compares hashes, so the bytes may
// have been read on another host. Each client has its own.
type Marker struct {
	base       *Base
	blockBytes int64
	zeros      []byte
	scratch    []byte
	runs       []formats.Run
}

// markBytes is the most of the image that is read at once.
const markBytes = 64 << 10

// NewMarker returns a Marker for blocks of the given size.
func (b *Base) NewMarker(blockBytes int64) *Marker {
	return &Marker{base: b, blockBytes: blockBytes, zeros: make([]byte, blockBytes)}
}

// Mark returns seen, which starts at block, with every block that equals the base as formats.Base.
// The result is valid until the next call.
func (m *Marker) Mark(seen []formats.Run, block int64) ([]formats.Run, error) {
	m.runs = m.runs[:0]
	for _, run := range seen {
		zeros := run.Content == formats.Stamped && run.Value == 0
		mayPredate := zeros || run.Content == formats.Garbage || run.Content == formats.OtherRun ||
			run.Content == formats.Stamped && formats.Stamp(run.Value).Anonymous()
		switch {
		case run.Count == 0 || !mayPredate:
			m.runs = append(m.runs, run)
		case zeros && block*m.blockBytes >= m.base.size:
			m.runs = appendRun(m.runs, formats.Run{Content: formats.Base, Count: run.Count})
		default:
			if err := m.compare(run, block); err != nil {
				return nil, err
			}
		}
		block += int64(run.Count)
	}
	return m.runs, nil
}

func (m *Marker) compare(run formats.Run, block int64) error {
	if m.scratch == nil {
		m.scratch = make([]byte, max(markBytes, m.blockBytes))
	}
	end := (block + int64(run.Count)) * m.blockBytes
	run.Count = 1
	for at := block * m.blockBytes; at < end; at += int64(len(m.scratch)) {
		image := m.scratch[:min(end-at, int64(len(m.scratch)))]
		if _, err := m.base.ReadAt(image, at); err != nil {
			return err
		}
		for address := at; len(image) > 0; image, address = image[m.blockBytes:], address+m.blockBytes {
			marked := run
			switch want := image[:m.blockBytes]; {
			case run.Content == formats.Stamped && run.Value == 0 && bytes.Equal(want, m.zeros),
				run.Content == formats.Stamped && run.Value != 0 && uint64(stamp.Anonymous(want, uint64(address))) == run.Value:
				marked.Content = formats.Base
			case run.Content != formats.Stamped && stamp.Hash(want) == run.Value:
				marked = formats.Run{Content: formats.Base, Value: 1, Count: 1}
			}
			m.runs = appendRun(m.runs, marked)
		}
	}
	return nil
}

// Unname is for a log without patterns, in which anonymous data is like any other that the run did not write.
func Unname(seen []formats.Run) {
	for i, run := range seen {
		switch s := formats.Stamp(run.Value); {
		case run.Content == formats.Stamped && s.Anonymous():
			seen[i] = s.Unnamed(run.Count)
		case run.Content == formats.Base:
			seen[i].Value = min(run.Value, 1)
		}
	}
}
