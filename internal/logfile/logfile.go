// Package logfile creates the files of logs. It never replaces one, which may be the only record of a rare failure.
package logfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Suffix ends the name of a log in compressed Arrow.
const Suffix = ".arrows.zst"

// Create creates a new file.
func Create(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and a log is never overwritten: remove it, or choose another name", path)
	}
	return f, err
}

// CreateRecording creates the file that a recorder writes to: a temporary one if path is empty.
func CreateRecording(path string) (*os.File, error) {
	switch {
	case path == "":
		return os.CreateTemp("", "stampede-*"+Suffix)
	case strings.EqualFold(filepath.Ext(path), ".jsonl"):
		return nil, fmt.Errorf("a run writes compressed Arrow: name it NAME%s, and use `stampede convert` for JSON Lines", Suffix)
	}
	return Create(path)
}

// Close closes a log, and removes it if nothing was written.
func Close(f *os.File) error {
	info, err := f.Stat()
	if err = errors.Join(err, f.Close()); err == nil && info.Size() == 0 {
		return os.Remove(f.Name())
	}
	return err
}
