package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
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

// cached returns a folder of the cache, which fill makes the first time. It appears whole or not at all.
func cached(name string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no place to keep it (set XDG_CACHE_HOME): %w", err)
	}
	home := filepath.Join(cache, name)
	if _, err := os.Stat(home); !errors.Is(err, fs.ErrNotExist) {
		return home, err
	}
	scratch, err := os.MkdirTemp(cache, "unfinished-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := fill(scratch); err != nil {
		return "", err
	}
	// Another run may have won the race.
	if err := os.Rename(scratch, home); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return home, nil
}

// fingerprint changes when one of the files does.
func fingerprint(paths ...string) string {
	sum := sha256.New()
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(sum, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// downloadedKernel needs no root and installs nothing, and apt checks the archive's signature.
func downloadedKernel(ctx context.Context, version string, arch architecture, notices io.Writer) (kernel, error) {
	name := "linux-" + cmp.Or(version, "default") + "-" + arch.name
	root, err := cached(name, func(dir string) error {
		if _, err := exec.LookPath("apt-get"); err != nil || !arch.native() {
			return fmt.Errorf("downloading needs Debian or Ubuntu on %s", arch.name)
		}
		ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
		defer cancel()
		fmt.Fprintf(notices, "Downloading a kernel for the guest with apt, once, into %s.\n", filepath.Join(filepath.Dir(dir), name))
		downloads := filepath.Join(dir, "downloads")
		if err := os.Mkdir(downloads, 0o755); err != nil {
			return err
		}
		if err := fetchKernelPackages(ctx, downloads, arch, version); err != nil {
			return err
		}
		archives, _ := fs.Glob(os.DirFS(dir), "downloads/*.deb")
		return errors.Join(unpack(ctx, dir, archives...), os.RemoveAll(downloads))
	})
	if err != nil {
		return kernel{}, fmt.Errorf("no kernel could be downloaded for the guest; name another with --kernel: %w", err)
	}
	k, err := kernelUnder(ctx, root)
	if err != nil {
		return kernel{}, fmt.Errorf("cannot use the kernel in %s; delete that folder to download it again: %w", root, err)
	}
	return k, nil
}

// packagedKernel unpacks a .deb once.
func packagedKernel(ctx context.Context, archive string) (kernel, error) {
	root, err := cached("linux-"+fingerprint(archive), func(dir string) error { return unpack(ctx, dir, archive) })
	if err != nil {
		return kernel{}, err
	}
	return kernelUnder(ctx, root)
}

func unpack(ctx context.Context, dir string, archives ...string) error {
	for _, archive := range archives {
		if _, err := output(ctx, dir, "dpkg-deb", "-x", archive, "."); err != nil {
			return err
		}
	}
	return nil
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
