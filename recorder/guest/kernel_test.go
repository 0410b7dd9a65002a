package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tree makes a folder of files.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestOpenKernel(t *testing.T) {
	for _, c := range []struct {
		name  string
		files map[string]string
		open  string
		// want is the image and then the modules, or else part of the error.
		want    []string
		wantErr string
	}{
		{name: "the newest with ublk, by number and not by letter", files: map[string]string{
			"boot/vmlinuz-6.9.1": "", "lib/modules/6.9.1/modules.builtin": "", "lib/modules/6.9.1/ublk_drv.ko": "",
			"boot/vmlinuz-6.12.3": "", "lib/modules/6.12.3/modules.builtin": "", "lib/modules/6.12.3/ublk_drv.ko.xz": "",
			"boot/vmlinuz-6.13.0": "", "lib/modules/6.13.0/modules.builtin": "",
		}, want: []string{"boot/vmlinuz-6.12.3", "lib/modules/6.12.3/ublk_drv.ko.xz"}},
		{name: "an image among its modules, with ublk built in", files: map[string]string{
			"usr/lib/modules/7.3.4/vmlinuz": "", "usr/lib/modules/7.3.4/modules.builtin": "kernel/drivers/block/ublk_drv.ko\n",
		}, want: []string{"usr/lib/modules/7.3.4/vmlinuz"}},
		{name: "what a module needs is loaded before it", files: map[string]string{
			"k/bzImage": "", "k/modules.builtin": "", "k/modules.dep": "ublk_drv.ko.zst: upper.ko lower.ko\nloop.ko: lower.ko\n",
			"k/ublk_drv.ko.zst": "", "k/upper.ko": "", "k/lower.ko": "", "k/loop.ko": "", "k/virtio_console.ko": "", "k/unused.ko": "",
		}, open: "k/bzImage", want: []string{"k/bzImage", "k/virtio_console.ko", "k/lower.ko", "k/upper.ko", "k/ublk_drv.ko.zst", "k/loop.ko"}},
		{name: "a bare image", files: map[string]string{"bzImage": ""}, open: "bzImage", want: []string{"bzImage"}},
		{name: "too old", files: map[string]string{
			"boot/vmlinuz-6.1.0-9": "", "lib/modules/6.1.0-9/modules.builtin": "", "lib/modules/6.1.0-9/ublk_drv.ko": "",
		}, wantErr: "Linux 6.5 or later"},
		{name: "no driver", files: map[string]string{"boot/vmlinuz-6.8.0": "", "lib/modules/6.8.0/modules.builtin": ""},
			open: "boot/vmlinuz-6.8.0", wantErr: "CONFIG_BLK_DEV_UBLK"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree(t, c.files)
			k, err := openKernel(filepath.Join(root, c.open))
			if err != nil || c.wantErr != "" {
				if err == nil || c.wantErr == "" || !strings.Contains(err.Error(), c.wantErr) {
					t.Fatalf("got error %v, want %q", err, c.wantErr)
				}
				return
			}
			var got []string
			for _, path := range append([]string{k.image}, k.modules...) {
				got = append(got, filepath.ToSlash(path[len(root)+1:]))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
