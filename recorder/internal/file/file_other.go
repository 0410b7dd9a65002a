//go:build !linux

package file

import (
	"fmt"
	"io/fs"

	"github.com/stampede/stampede/recorder/internal/device"
)

// Open needs Linux.
func Open(path string, _ fs.FileInfo) (device.Device, error) { return OpenOwn(path) }

// OpenOwn needs Linux.
func OpenOwn(path string) (device.Device, error) {
	return nil, fmt.Errorf("cannot open %s: devices and files can be tested on Linux only; serve it over NBD instead", path)
}

// Readable needs Linux.
func Readable(string) bool { return false }
