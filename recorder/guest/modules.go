package guest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	builtinList    = "modules.builtin"
	orderList      = "modules.order"
	dependencyList = "modules.dep"
	ublkModule     = "ublk_drv"
)

// bootModuleFiles lead to the host's files, where modprobe finds all others. ublk is among them since no opening loads it.
func (p *parts) bootModuleFiles() []string {
	return p.kernel.moduleFiles([]string{"virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay", ublkModule})
}

// indexModules returns a folder in which modprobe can find the modules of dir. A build tree
// or an unpacked package has not been through depmod, and gets a folder of links in the cache.
func indexModules(ctx context.Context, dir string) (string, error) {
	dir, err := realPath(dir)
	if err != nil || exists(filepath.Join(dir, dependencyList)) {
		return dir, err
	}
	files := modulesIn(dir)
	for _, list := range []string{builtinList, builtinList + ".modinfo", orderList} {
		if exists(filepath.Join(dir, list)) {
			files[list] = filepath.Join(dir, list)
		}
	}
	// depmod wants a version, and takes any.
	const release, below = "0.0", "lib/modules/0.0"
	root, err := cached("modules-"+fingerprint(slices.Sorted(maps.Values(files))...), func(root string) error {
		for name, file := range files {
			link := filepath.Join(root, below, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(file, link)); err != nil {
				return err
			}
		}
		depmod, err := exec.LookPath("depmod")
		if err != nil {
			// The PATH of an ordinary user leaves it out.
			depmod = "/sbin/depmod"
		}
		if _, err := output(ctx, root, depmod, "-b", root, release); err != nil {
			return fmt.Errorf("index its modules (on Debian and Ubuntu: sudo apt-get install kmod): %w", err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return realPath(filepath.Join(root, below))
}

// modulesIn maps the relative name of each module that was built or packaged to its file.
func modulesIn(dir string) map[string]string {
	order, _ := os.ReadFile(filepath.Join(dir, orderList)) // A kernel without modules has none.
	files := map[string]string{}
	for name := range strings.FieldsSeq(string(order)) {
		for _, suffix := range []string{".ko", ".ko.xz", ".ko.zst", ".ko.gz"} {
			name := strings.TrimSuffix(name, path.Ext(name)) + suffix
			if file := filepath.Join(dir, name); filepath.IsLocal(name) && exists(file) {
				files[name] = file
				break
			}
		}
	}
	return files
}

// moduleFiles lists the files to load for these modules, in order. It leaves out any that the kernel has built in, or lacks.
func (k kernel) moduleFiles(names []string) (ordered []string) {
	dependencies := k.list(dependencyList)
	for _, name := range names {
		// A line of modules.dep has a module and all that it needs, to be loaded from the right.
		for _, file := range slices.Backward(dependencies[name]) {
			if file = filepath.Join(k.moduleDir, file); !slices.Contains(ordered, file) {
				ordered = append(ordered, file)
			}
		}
	}
	return ordered
}

// has reports whether the kernel has all of these drivers, as modules or built in.
func (k kernel) has(names ...string) bool {
	modules, builtIn := k.list(dependencyList), k.list(builtinList)
	return !slices.ContainsFunc(names, func(name string) bool { return modules[name] == nil && builtIn[name] == nil })
}

// list has the files on each line of a list, by the name of the first one's module.
func (k kernel) list(name string) map[string][]string {
	lines := map[string][]string{}
	if k.moduleDir == "" {
		return lines
	}
	text, _ := os.ReadFile(filepath.Join(k.moduleDir, name)) // The boot shows what is missing.
	for line := range strings.Lines(string(text)) {
		if files := strings.Fields(strings.Replace(line, ":", "", 1)); len(files) > 0 {
			module, _, _ := strings.Cut(path.Base(files[0]), ".ko")
			lines[strings.ReplaceAll(module, "-", "_")] = files
		}
	}
	return lines
}
