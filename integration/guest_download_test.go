//go:build integration

package integration

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// guestArchive builds a flat Debian archive whose kernel is split as in recent releases.
func guestArchive(t *testing.T) (dir string) {
	t.Helper()
	const modules = "usr/lib/modules/7.0.1/"
	dir = t.TempDir()
	var index strings.Builder
	for _, p := range []struct {
		name, depends string
		files         []string
	}{
		{"linux-image-" + runtime.GOARCH, "linux-image-7.0.1-" + runtime.GOARCH, nil},
		{"linux-image-7.0.1-" + runtime.GOARCH, "kmod, linux-binary-7.0.1, linux-modules-7.0.1", nil},
		{"linux-binary-7.0.1", "kmod", []string{modules + "vmlinuz"}},
		{"linux-modules-7.0.1", "linux-base-7.0.1", []string{modules + "modules.dep"}},
		{"linux-base-7.0.1", "kmod", []string{modules + "modules.builtin"}},
	} {
		control := fmt.Sprintf("Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDepends: %s\nDescription: a test\n", p.name, p.depends)
		root := t.TempDir()
		for _, name := range append(p.files, "DEBIAN/control") {
			if err := os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755); err != nil {
				t.Fatal(err)
			}
			writeFile(t, filepath.Join(root, name), control)
		}
		run(t, dir, "dpkg-deb", "--nocheck", "--build", root, p.name+".deb").want(t, 0)
		deb := readFile(t, filepath.Join(dir, p.name+".deb"))
		fmt.Fprintf(&index, "%sFilename: ./%s.deb\nSize: %d\nSHA256: %x\n\n", control, p.name, len(deb), sha256.Sum256([]byte(deb)))
	}
	writeFile(t, filepath.Join(dir, "Packages"), index.String())
	return dir
}

// The real apt starts with no lists, and knows only the test's own archive.
func TestGuestDownloadsItsKernelOnce(t *testing.T) {
	t.Parallel()
	archiveDir, home := guestArchive(t), t.TempDir()
	archive := httptest.NewServer(http.FileServer(http.Dir(archiveDir)))
	defer archive.Close()
	writeFile(t, filepath.Join(home, "sources.list"), "deb [trusted=yes] "+archive.URL+" ./\n")
	writeFile(t, filepath.Join(home, "apt.conf"), strings.ReplaceAll(`
		Dir::Etc { SourceList "HOME/sources.list"; SourceParts "HOME/none"; Parts "HOME/none"; Main "HOME/none"; };
		Dir::State { Lists "HOME/none"; Status "/dev/null"; };
		Dir::Cache "HOME/none";
		Acquire { Retries "0"; http::Proxy "DIRECT"; };
		APT::Update::Post-Invoke { "touch HOME/hook-ran"; };
	`, "HOME", home))
	cached := func() (names []string) {
		files, _ := filepath.Glob(filepath.Join(home, "stampede", "*", "usr/lib/modules/*/*"))
		for _, file := range files {
			names = append(names, filepath.Base(file))
		}
		return names
	}
	boot := func(kernel string) ran {
		cmd := command(t, t.TempDir(), "stampede", "run", "--vm", "--accel=tcg", "--kernel", kernel)
		cmd.Env = append(os.Environ(), "APT_CONFIG="+filepath.Join(home, "apt.conf"), "XDG_CACHE_HOME="+home)
		return start(t, cmd)()
	}

	binary := filepath.Join(archiveDir, "linux-binary-7.0.1.deb")
	good := readFile(t, binary)
	writeFile(t, binary, strings.Replace(good, "debian", "Debian", 1))
	boot("download").want(t, exitInvalid, "--kernel", "Hash Sum mismatch")
	if left, _ := filepath.Glob(filepath.Join(home, "stampede", "*")); len(left) > 0 {
		t.Errorf("a failed download left %v", left)
	}

	// The image is no kernel, so success is that QEMU was given it.
	writeFile(t, binary, good)
	boot("download").want(t, exitInvalid, "Downloading", "7.0.1/vmlinuz", "QEMU said")
	if want := []string{"modules.builtin", "modules.dep", "vmlinuz"}; !slices.Equal(cached(), want) {
		t.Errorf("the cache holds %v, want %v", cached(), want)
	}
	if _, err := os.Stat(filepath.Join(home, "hook-ran")); err == nil {
		t.Error("the host's hook ran for lists that are not the host's")
	}
	boot("7.0.1").want(t, exitInvalid, "Downloading", "7.0.1/vmlinuz", "QEMU said")
	boot("7.0.10").want(t, exitInvalid, "apt offers no Linux 7.0.10, but: 7.0.1")
	boot(binary).want(t, exitInvalid, "7.0.1/vmlinuz", "QEMU said")
	archive.Close()
	boot("download").want(t, exitInvalid, "7.0.1/vmlinuz", "QEMU said")
}
