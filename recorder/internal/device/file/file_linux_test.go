package file

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

func image(t *testing.T, sizeBytes int64) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "disk.img"))
	if err = errors.Join(err, f.Truncate(sizeBytes)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// claim locks a file as Open does, which would need a file system with O_DIRECT.
func claim(t *testing.T, path string, key uint64) error {
	t.Helper()
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	d := &direct{fd: fd}
	if err := d.lock(path, key, 0); err != nil {
		return errors.Join(err, d.Close())
	}
	t.Cleanup(func() { _ = d.Close() })
	return nil
}

func TestOnlyOpenersWithOneKeyShare(t *testing.T) {
	for _, c := range []struct {
		first, second uint64
		shared        bool
	}{{7, 7, true}, {7, 8, false}, {8, 7, false}, {7, 0, false}, {0, 7, false}, {0, 0, false}} {
		path := image(t, 4096).Name()
		if err := claim(t, path, c.first); err != nil {
			t.Fatal(err)
		}
		if err := claim(t, path, c.second); (err == nil) != c.shared {
			t.Errorf("key %d after key %d: got %v", c.second, c.first, err)
		}
	}
}

func TestAKeyIsNoWayPastAnotherProgramsLock(t *testing.T) {
	f := image(t, 4096)
	if err := claim(t, f.Name(), 7); err != nil {
		t.Fatal(err)
	}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1}); err != nil {
		t.Fatal(err)
	}
	if err := claim(t, f.Name(), 7); err == nil {
		t.Error("the lock was ignored")
	}
}

func TestAReadOnlyFileIsMappedAndNeverWritten(t *testing.T) {
	const mib = 1 << 20
	f := image(t, 8*mib)
	_, err := f.WriteAt(slices.Repeat([]byte{1}, 2*mib), 2*mib)
	if err = errors.Join(err, claim(t, f.Name(), 0)); err != nil {
		t.Fatal(err)
	}
	d, err := Open(f.Name(), device.Options{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.Do(0, device.Request{Op: formats.Zero, OffsetBytes: 2 * mib, LengthBytes: mib}); !errors.Is(err, unix.EBADF) {
		t.Errorf("a write of zeros got %v", err)
	}
	var got device.Map
	err = d.Do(0, device.Request{Op: formats.Extents, OffsetBytes: mib, LengthBytes: 6 * mib, Map: &got})
	if want := []device.Range{{OffsetBytes: mib, LengthBytes: mib}, {OffsetBytes: 4 * mib, LengthBytes: 3 * mib}}; err != nil || !slices.Equal(got.Zeros, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestATinyFileIsGivenItsTrueSize(t *testing.T) {
	if _, err := Open(image(t, 100).Name(), device.Options{ReadOnly: true}); err == nil || !strings.Contains(err.Error(), "has only 100 bytes") {
		t.Errorf("got %v", err)
	}
}
