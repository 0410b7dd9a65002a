package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// failure is an error on its way over the link.
type failure struct {
	Text string
	// Errno is a name, since the numbers differ between systems.
	Errno string
	// Marks has a bit for each of marks that the error wraps.
	Marks uint8
}

var marks = []error{device.ErrNoReply, device.ErrUnusable, device.ErrProtocol, fs.ErrNotExist}

var errnos = sync.OnceValue(func() map[string]syscall.Errno {
	named := map[string]syscall.Errno{}
	for errno := syscall.Errno(1); errno < 256; errno++ {
		named[journal.DetailOf(errno).Code] = errno
	}
	delete(named, "")
	return named
})

func failureOf(err error) failure {
	f := failure{Text: fmt.Sprintf("%.4000s", err), Errno: journal.DetailOf(err).Code}
	for i, mark := range marks {
		if errors.Is(err, mark) {
			f.Marks |= 1 << i
		}
	}
	return f
}

func (f failure) asError() error {
	err := errors.New(printable(f.Text))
	if errno, ok := errnos()[f.Errno]; ok {
		err = device.Mark(err, errno)
	}
	for i, mark := range marks {
		if f.Marks&(1<<i) != 0 {
			err = device.Mark(err, mark)
		}
	}
	return err
}

// printable keeps another machine from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
