package guest

import (
	"debug/elf"
	"maps"
	"os"
	"path/filepath"
	"slices"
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
	const depends = "ublk_drv.ko.zst: upper.ko lower.ko\nloop.ko: lower.ko\nunused.ko:\n"
	for _, c := range []struct {
		name  string
		files map[string]string
		open  string
		// want is the image and then the modules for ublk and loop.
		want []string
	}{
		{"the newest, by number and not by letter", map[string]string{
			"boot/vmlinuz-6.9.1":  "",
			"boot/vmlinuz-6.12.3": "", "lib/modules/6.12.3/modules.builtin": "", "lib/modules/6.12.3/modules.dep": "ublk_drv.ko.xz:",
		}, "", []string{"boot/vmlinuz-6.12.3", "lib/modules/6.12.3/ublk_drv.ko.xz"}},
		{"an image among its modules, each after what it needs", map[string]string{"k/bzImage": "", "k/modules.builtin": "", "k/modules.dep": depends},
			"k/bzImage", []string{"k/bzImage", "k/lower.ko", "k/upper.ko", "k/ublk_drv.ko.zst", "k/loop.ko"}},
		{"a build tree", map[string]string{"arch/x86/boot/bzImage": "", "modules.builtin": "", "modules.dep": "drivers/loop.ko:"},
			"", []string{"arch/x86/boot/bzImage", "drivers/loop.ko"}},
		{"a bare image", map[string]string{"bzImage": ""}, "bzImage", []string{"bzImage"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree(t, c.files)
			k, err := openKernel(t.Context(), filepath.Join(root, c.open), architectures[elf.EM_X86_64])
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, path := range append([]string{k.image}, k.moduleFiles([]string{ublkModule, "absent", "loop"})...) {
				got = append(got, filepath.ToSlash(path[len(root)+1:]))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestModulesAreFoundByTheirList(t *testing.T) {
	root := tree(t, map[string]string{
		"modules.order": "drivers/built.o\nkernel/packed.ko\nkernel/pruned.ko\n", "drivers/built.ko": "", "kernel/packed.ko.xz": "", "debian/stale.ko": "",
	})
	if got, want := slices.Sorted(maps.Keys(modulesIn(root))), []string{"drivers/built.ko", "kernel/packed.ko.xz"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
