package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const downloadTimeout = 15 * time.Minute

func cacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "stampede")
	return dir, os.MkdirAll(dir, 0o755)
}

// cachedKernel downloads the distribution's kernel the first time. That needs
// no root and installs nothing, and apt checks the archive's signature.
func cachedKernel(ctx context.Context, arch architecture, notices io.Writer) (kernel, error) {
	cache, err := cacheDir()
	if err != nil {
		return kernel{}, fmt.Errorf("no place to keep a kernel for the guest (set XDG_CACHE_HOME, or use --kernel): %w", err)
	}
	home := filepath.Join(cache, "kernel-"+arch.name)
	if _, err := os.Stat(home); errors.Is(err, fs.ErrNotExist) {
		if err := download(ctx, home, arch, notices); err != nil {
			return kernel{}, fmt.Errorf("no installed kernel has ublk and can be read, and none could be downloaded; name one of Linux 6.5 or later with --kernel: %w", err)
		}
	}
	k, err := kernelUnder(home)
	if err != nil {
		return kernel{}, fmt.Errorf("the kernel in %s is damaged; delete that folder to download it again: %w", home, err)
	}
	return k, nil
}

func download(ctx context.Context, home string, arch architecture, notices io.Writer) error {
	if _, err := exec.LookPath("apt-get"); err != nil || !arch.native() {
		return fmt.Errorf("downloading needs Debian or Ubuntu on %s", arch.name)
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	packages, err := kernelPackages(ctx, arch)
	if err != nil {
		return err
	}
	fmt.Fprintf(notices, "Downloading %s for the guest, once, into %s.\n", strings.Join(packages, " and "), home)
	scratch, err := os.MkdirTemp(filepath.Dir(home), "download-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if _, err := output(ctx, scratch, "apt-get", append([]string{"download"}, packages...)...); err != nil {
		return fmt.Errorf("%w\nIf apt's lists are old, run: sudo apt-get update", err)
	}
	archives, err := os.ReadDir(scratch)
	if err != nil {
		return err
	}
	unpacked := filepath.Join(scratch, "unpacked")
	for _, archive := range archives {
		if _, err := output(ctx, scratch, "dpkg", "-x", archive.Name(), unpacked); err != nil {
			return err
		}
	}
	if err := pruneModules(unpacked); err != nil {
		return err
	}
	// The folder appears whole or not at all, and another run may have won the race.
	if err := os.Rename(unpacked, home); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// pruneModules deletes the modules that no guest loads, which are most of a package.
func pruneModules(root string) error {
	k, err := kernelUnder(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(moduleDirOf(k.image), func(file string, _ fs.DirEntry, err error) error {
		if _, ok := moduleName(file); ok && err == nil && !slices.Contains(k.modules, file) {
			return os.Remove(file)
		}
		return err
	})
}

// kernelPackages asks apt which packages hold its current kernel with ublk.
func kernelPackages(ctx context.Context, arch architecture) ([]string, error) {
	for _, metapackage := range []string{
		"linux-image-cloud-" + arch.name,      // Debian 13 and later
		"linux-image-6.12-cloud-" + arch.name, // Debian 12
		"linux-image-generic",                 // Ubuntu 24.04 and later
		"linux-image-generic-hwe-22.04",
	} {
		if packages := kernelDependencies(ctx, metapackage, nil); len(packages) > 0 {
			return packages, nil
		}
	}
	return nil, errors.New("apt knows no such kernel; if its lists are empty, run: sudo apt-get update")
}

var kernelDependency = regexp.MustCompile(`(?m)^\s*Depends: (linux-(?:image|binary|modules|modules-extra)-\d\S*)$`)

// kernelDependencies adds to found the images and modules that name depends on.
func kernelDependencies(ctx context.Context, name string, found []string) []string {
	// A package that this distribution lacks is an error to apt, and lists nothing.
	listing, _ := output(ctx, "", "apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "depends", "--important", name)
	for _, match := range kernelDependency.FindAllStringSubmatch(listing, -1) {
		if p := match[1]; recentEnough(p) && !slices.Contains(found, p) {
			found = kernelDependencies(ctx, p, append(found, p))
		}
	}
	return found
}

// output runs a host's tool in dir, in the language whose output we can parse.
func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(os.Environ(), "LC_ALL=C"), time.Second
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w%s", program, err, quote("It said", text))
	}
	return string(text), nil
}
