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
			return kernel{}, fmt.Errorf("the guest needs a kernel with ublk, and none could be downloaded; name one of Linux 6.5 or later with --kernel: %w", err)
		}
	}
	k, err := kernelUnder(home)
	if err != nil {
		return kernel{}, fmt.Errorf("the kernel in %s is damaged; delete that folder to download it again: %w", home, err)
	}
	return k, nil
}

// forgetKernelWithoutDisk removes a cached kernel that was pruned of the disk's driver, so that it is downloaded again.
func forgetKernelWithoutDisk(k kernel, arch architecture) (forgotten bool) {
	cache, err := cacheDir()
	home := filepath.Join(cache, "kernel-"+arch.name)
	if err != nil || !strings.HasPrefix(k.image, home+string(filepath.Separator)) ||
		slices.ContainsFunc(k.modules, func(file string) bool { return strings.Contains(file, "/"+diskModule+".ko") }) {
		return false
	}
	// The list of all that the package had stays.
	packaged, _ := os.ReadFile(filepath.Join(moduleDirOf(k.image), "modules.order"))
	return strings.Contains(string(packaged), "/"+diskModule+".") && os.RemoveAll(home) == nil
}

func download(ctx context.Context, home string, arch architecture, notices io.Writer) error {
	if _, err := exec.LookPath("apt-get"); err != nil || !arch.native() {
		return fmt.Errorf("downloading needs Debian or Ubuntu on %s", arch.name)
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	fmt.Fprintf(notices, "Downloading a kernel for the guest with apt, once, into %s.\n", home)
	scratch, err := os.MkdirTemp(filepath.Dir(home), "download-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := fetchKernelPackages(ctx, scratch, arch); err != nil {
		return err
	}
	archives, err := fs.Glob(os.DirFS(scratch), "*.deb")
	if err != nil {
		return err
	}
	unpacked := filepath.Join(scratch, "unpacked")
	for _, archive := range archives {
		if _, err := output(ctx, scratch, "dpkg", "-x", archive, unpacked); err != nil {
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
