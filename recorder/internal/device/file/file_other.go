//go:build !linux

package file

import (
	"fmt"
	"io/fs"

	"github.com/stampede/stampede/recorder/internal/device"
)

// Open needs Linux.
func Open(path string, _ device.Options) (device.Device, error) { return OpenOwn(path, 0) }

// OpenOwn needs Linux.
func OpenOwn(path string, _ int) (device.Device, error) {
	return nil, fmt.Errorf("cannot open %s: devices and files can be tested on Linux only; serve it over NBD instead", path)
}

func readable(string) bool { return false }

func needsServer(string) bool { return false }

func sameDevice(_, _ fs.FileInfo) bool { return false }
