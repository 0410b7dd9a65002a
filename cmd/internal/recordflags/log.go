package recordflags

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/term"
)

// CreateLog creates the file for a log, and never overwrites one. The path "-"
// is standard output. Closing a file that is still empty removes it.
func CreateLog(path string) (io.WriteCloser, error) {
	if path == "-" {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return nil, errors.New("a log is not for a terminal: pipe it into `stampede check -`, or give -o a file")
		}
		return os.Stdout, nil
	}
	if strings.HasSuffix(path, ".jsonl") {
		return nil, errors.New("a recorder writes compressed Arrow: name it NAME.arrows.zst, and use `stampede convert` for JSON Lines")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and a log is never overwritten: remove it or choose another name", path)
	} else if err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	return logFile{f}, nil
}

type logFile struct{ *os.File }

func (f logFile) Close() error {
	info, err := f.Stat()
	if err = errors.Join(err, f.File.Close()); err == nil && info.Size() == 0 {
		return os.Remove(f.Name())
	}
	return err
}
