//go:build integration && linux

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/ublk"
)

// ublkCall is one call that a backend got.
type ublkCall struct {
	op                       string
	offsetBytes, lengthBytes int64
}

// ublkMemory is a backend with every command. Each call first passes through
// before, if that is set, which may hold it up or fail it.
type ublkMemory struct {
	mu     sync.Mutex
	data   []byte
	before func(ublkCall) error
}

func (m *ublkMemory) intercept(before func(ublkCall) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.before = before
}

func (m *ublkMemory) do(c ublkCall, apply func(stored []byte)) error {
	m.mu.Lock()
	before := m.before
	m.mu.Unlock()
	if before != nil {
		if err := before(c); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	apply(m.data[c.offsetBytes:][:c.lengthBytes])
	return nil
}

func (m *ublkMemory) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return len(p), m.do(ublkCall{"read", offsetBytes, int64(len(p))}, func(stored []byte) { copy(p, stored) })
}

func (m *ublkMemory) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return len(p), m.do(ublkCall{"write", offsetBytes, int64(len(p))}, func(stored []byte) { copy(stored, p) })
}

func (m *ublkMemory) WriteAtFUA(p []byte, offsetBytes int64) (int, error) {
	return len(p), m.do(ublkCall{"fua", offsetBytes, int64(len(p))}, func(stored []byte) { copy(stored, p) })
}

func (m *ublkMemory) Flush() error { return m.do(ublkCall{op: "flush"}, func([]byte) {}) }

func (m *ublkMemory) Discard(offsetBytes, lengthBytes int64) error {
	return m.do(ublkCall{"discard", offsetBytes, lengthBytes}, func(stored []byte) { clear(stored) })
}

func (m *ublkMemory) WriteZeroes(offsetBytes, lengthBytes int64, mayUnmap bool) error {
	op := map[bool]string{false: "zero", true: "unmap"}[mayUnmap]
	return m.do(ublkCall{op, offsetBytes, lengthBytes}, func(stored []byte) { clear(stored) })
}

// ublkDisk is a served device, opened with O_DIRECT.
type ublkDisk struct {
	*ublk.Device
	file *os.File
}

func ublkOpen(b ublk.Backend, o ublk.Options) (ublkDisk, error) {
	device, err := ublk.Serve(b, o)
	if err != nil {
		return ublkDisk{}, err
	}
	file, err := os.OpenFile(device.Path(), os.O_RDWR|unix.O_DIRECT, 0)
	return ublkDisk{device, file}, err
}

// ublkServe serves b until the test ends, and checks that nothing is left then.
func ublkServe(t *testing.T, b ublk.Backend, o ublk.Options) ublkDisk {
	t.Helper()
	d, err := ublkOpen(b, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = d.file.Close()
		_ = d.Close() // The tests that are about Close look at its result.
		ublkWantNoDevice(t)
	})
	return d
}

// issue makes the kernel send the backend the call c. Reads and writes use buffer.
func (d ublkDisk) issue(c ublkCall, buffer []byte) (err error) {
	fd := int(d.file.Fd())
	switch c.op {
	case "read":
		_, err = d.file.ReadAt(buffer[:c.lengthBytes], c.offsetBytes)
	case "write":
		_, err = d.file.WriteAt(buffer[:c.lengthBytes], c.offsetBytes)
	case "fua":
		_, err = unix.Pwritev2(fd, [][]byte{buffer[:c.lengthBytes]}, c.offsetBytes, unix.RWF_DSYNC)
	case "flush":
		err = unix.Fdatasync(fd)
	case "zero":
		err = unix.Fallocate(fd, unix.FALLOC_FL_ZERO_RANGE, c.offsetBytes, c.lengthBytes)
	case "unmap":
		err = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, c.offsetBytes, c.lengthBytes)
	case "discard":
		span := [2]int64{c.offsetBytes, c.lengthBytes}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
			err = errno
		}
	default:
		panic("no such call: " + c.op)
	}
	return err
}

// attribute reads one of the files under the device's folder in sysfs.
func (d ublkDisk) attribute(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(d.Path()), name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// ublkBuffer is aligned for O_DIRECT.
func ublkBuffer(sizeBytes int) []byte {
	const alignBytes = 4096
	raw := make([]byte, sizeBytes+alignBytes)
	return raw[-uintptr(unsafe.Pointer(&raw[0]))%alignBytes:][:sizeBytes]
}

func ublkDevices() []string {
	nodes, _ := filepath.Glob("/dev/ublk[bc][0-9]*")
	known, _ := filepath.Glob("/sys/class/ublk-char/*")
	return slices.Concat(nodes, known)
}

func ublkWantNoDevice(t *testing.T) {
	t.Helper()
	if left := ublkDevices(); len(left) > 0 {
		t.Errorf("devices are left: %v", left)
	}
}
