package journal

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/secret"
)

// Summary is what a log says of an error: its first line. The rest may be a server's output, with anything in it.
func Summary(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("%.1000s", secret.Address(line))
}

// DetailOf is what an outcome says of an error.
func DetailOf(err error) *formats.Detail {
	detail := &formats.Detail{Text: Summary(err)}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		detail.Code = errnoName(errno)
	}
	return detail
}

// Create starts the journal of a new log. mask is applied to every text that a server may have had a part in.
func Create(w io.Writer, h formats.Header, mask func(string) string) (*Journal, error) {
	log, err := formats.NewLogWriter(w, h)
	if err != nil {
		return nil, fmt.Errorf("cannot write the log: %w", err)
	}
	return New(maskingWriter{log, mask}, h.Started), nil
}

type maskingWriter struct {
	formats.Writer
	mask func(string) string
}

func (w maskingWriter) Write(events []formats.Event) error {
	for i := range events {
		if e := &events[i]; e.Detail != nil && e.Phase != formats.Call {
			masked := *e.Detail
			masked.Text = w.mask(masked.Text)
			e.Detail = &masked
		}
	}
	return w.Writer.Write(events)
}
