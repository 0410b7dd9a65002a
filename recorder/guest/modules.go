package guest

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	builtinList    = "modules.builtin"
	dependencyList = "modules.dep"
	ublkModule     = "ublk_drv"
	diskModule     = "virtio_blk"
)

// wantedModules are loaded where a kernel has them as modules. Each comes after
// those it is known to need, because a package that was only unpacked has no
// modules.dep.
var wantedModules = []string{
	"virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_console",
	ublkModule, "loop", diskModule, "fuse",
}

// neededModules lists the files to load from a kernel's module folder, in order.
func neededModules(dir string) ([]string, error) {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, _ fs.DirEntry, err error) error {
		if name, ok := moduleName(file); ok {
			files[name] = file
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	builtin, err := os.ReadFile(filepath.Join(dir, builtinList))
	if err != nil {
		return nil, err
	}
	if files[ublkModule] == "" && !strings.Contains(string(builtin), "/"+ublkModule+".ko") {
		return nil, fmt.Errorf("%s has no %s: the kernel needs CONFIG_BLK_DEV_UBLK", dir, ublkModule)
	}
	dependencies := readDependencies(dir)
	var ordered []string
	for _, name := range wantedModules {
		if files[name] == "" {
			continue
		}
		// modules.dep lists all that a module needs, to be loaded from the right.
		for _, file := range slices.Backward(append([]string{files[name]}, dependencies[name]...)) {
			if file = filepath.Join(dir, file); !slices.Contains(ordered, file) {
				ordered = append(ordered, file)
			}
		}
	}
	return ordered, nil
}

func readDependencies(dir string) map[string][]string {
	text, _ := os.ReadFile(filepath.Join(dir, dependencyList))
	dependencies := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		file, needs, _ := strings.Cut(line, ":")
		if name, ok := moduleName(file); ok {
			dependencies[name] = strings.Fields(needs)
		}
	}
	return dependencies
}

func moduleName(file string) (string, bool) {
	name, compression, ok := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_"), ok && slices.Contains([]string{"", ".xz", ".zst", ".gz"}, compression)
}
