//go:build unix

package guest

import (
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cavaliergopher/cpio"
)

func TestInitramfsHoldsWhatWasAskedFor(t *testing.T) {
	t.Chdir(tree(t, map[string]string{"stampede-record": "init", "server": "s", "conf/deep/a b.toml": "toml", "ublk_drv.ko.xz": "module"}))
	if err := os.Symlink("../server", "conf/link"); err != nil {
		t.Fatal(err)
	}
	var root rootFS
	if err := root.addProgramAndFiles(t.Context(), "stampede-record", []string{"./server", "server:/usr/bin/", "server:/opt/renamed", "conf"}); err != nil {
		t.Fatal(err)
	}
	root.addModules([]string{"ublk_drv.ko.xz"})
	if _, err := root.write("initramfs"); err != nil {
		t.Fatal(err)
	}
	got := unpack(t, "initramfs")
	for name, want := range map[string]string{
		"init": "init", "usr/bin/stampede-record": "-> /init", ".stampede-guest/00-ublk_drv.ko.xz": "module", "tmp": "/",
		"root/server": "s", "usr/bin/server": "s", "opt/renamed": "s", "root/conf/deep/a b.toml": "toml", "root/conf/link": "s",
	} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}

// unpack reads an archive as the kernel does, which makes no missing folder.
func unpack(t *testing.T, name string) map[string]string {
	t.Helper()
	f, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	entries := map[string]string{".": "/"}
	for archive := cpio.NewReader(f); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		} else if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(archive)
		switch {
		case err != nil || entries[path.Dir(h.Name)] != "/":
			t.Fatalf("%s comes before its folder, or cannot be read: %v", h.Name, err)
		case h.Mode.IsDir():
			entries[h.Name] = "/"
		case h.Linkname != "":
			entries[h.Name] = "-> " + h.Linkname
		default:
			entries[h.Name] = string(content)
		}
	}
}

func TestCopiesThatCannotWorkAreRefused(t *testing.T) {
	t.Chdir(tree(t, map[string]string{"init": "", "file": "", "huge": "", "cycle/file": ""}))
	if err := errors.Join(os.Truncate("huge", maxCopiedBytes+1), syscall.Mkfifo("pipe", 0o600), os.Symlink(".", filepath.Join("cycle", "self"))); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"missing":              "no such file",
		"file:/init":           "needs /init for itself",
		"file:../dev/sda":      "needs /dev for itself",
		"file:/tmp":            "/tmp is a folder",
		"file:/usr/bin":        "/usr/bin is a folder",
		"file:/usr/bin/init/x": "/usr/bin/init is a file",
		"huge":                 "more than 1 GiB",
		"pipe":                 "neither a file nor a folder",
		"cycle":                "symbolic links",
	} {
		var root rootFS
		if err := root.addProgramAndFiles(t.Context(), "init", []string{file}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--copy %s: got %v, want %q", file, err, want)
		}
	}
}
