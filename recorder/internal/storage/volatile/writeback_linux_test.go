package volatile

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stampede/stampede/internal/faultlog"
)

// pages gives the first byte of each page of a file, with a dot for 0.
func pages(t *testing.T, path string) (firsts string) {
	t.Helper()
	for data := content(t, path); len(data) > 0; data = data[min(pageBytes, len(data)):] {
		firsts += string(max(data[0], '.'))
	}
	return firsts
}

func page(b byte) []byte { return bytes.Repeat([]byte{b}, pageBytes) }

func TestASynchronousAppendCoversOnlyItself(t *testing.T) {
	dir := t.TempDir()
	f, path := openFolder(t, dir), filepath.Join(dir, "a")
	file := openFile(t, f, path)
	write(t, file, page('a'), 0)
	f.SyncFile(file.inode)
	write(t, file, page('b'), 0)
	write(t, file, page('c'), pageBytes)
	_, err := file.WriteDurably(page('d'), 2*pageBytes)
	must(t, err)
	write(t, file, page('e'), 3*pageBytes)
	cut(t, f, faultlog.LoseAll, 1)
	if got := pages(t, path); got != "a.d" {
		t.Errorf("the cut left %q", got)
	}
}

func TestNoSyncCoversAPageThatFailedUntilItIsWrittenAgain(t *testing.T) {
	for retried, want := range map[bool]string{false: ".bc", true: "abc"} {
		dir := t.TempDir()
		f, path := openFolder(t, dir), filepath.Join(dir, "a")
		f.options.Writeback = true
		file := openFile(t, f, path)
		write(t, file, append(page('a'), page('b')...), 0)
		f.FailWriteback(file.inode)
		f.SyncFile(file.inode)
		write(t, file, []byte("x"), 2*pageBytes-1)
		write(t, file, page('c'), 2*pageBytes)
		if retried {
			f.RetryWriteback()
		}
		f.SyncFile(file.inode)
		before := pages(t, path)
		cut(t, f, faultlog.LoseAll, 1)
		if got := pages(t, path); before != "abc" || got != want {
			t.Errorf("retried %v: the file held %q, and the cut left %q", retried, before, got)
		}
	}
}
