package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// kernel is a bootable image and the modules to load, in order.
type kernel struct {
	image   string
	modules []string
}

func findKernel(ctx context.Context, chosen string, arch architecture, notices io.Writer) (kernel, error) {
	if strings.EqualFold(chosen, "download") {
		return cachedKernel(ctx, arch, notices)
	}
	if chosen != "" {
		k, err := openKernel(chosen)
		if err != nil {
			return kernel{}, fmt.Errorf("cannot use the kernel %s: %w", chosen, err)
		}
		return k, nil
	}
	if arch.native() {
		if k, err := kernelUnder("/"); err == nil {
			return k, nil
		}
	}
	return cachedKernel(ctx, arch, notices)
}

// openKernel takes an image or an unpacked package. An image with no modules to
// be found is taken to have its drivers built in.
func openKernel(path string) (kernel, error) {
	f, err := os.Open(path)
	if err != nil {
		return kernel{}, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return kernelUnder(path)
	}
	k := kernel{image: path}
	if dir := moduleDirOf(path); dir != "" {
		k.modules, err = neededModules(dir)
	}
	return k, err
}

// moduleDirOf knows the two layouts in use: ROOT/boot/vmlinuz-RELEASE with
// ROOT/lib/modules/RELEASE, and an image inside its module folder.
func moduleDirOf(image string) string {
	if resolved, err := filepath.EvalSymlinks(image); err == nil {
		image = resolved
	}
	dir := filepath.Dir(image)
	var candidates []string
	if _, release, ok := strings.Cut(filepath.Base(image), "-"); ok {
		for _, lib := range []string{filepath.Join(dir, "../lib"), filepath.Join(dir, "../usr/lib"), "/lib"} {
			candidates = append(candidates, filepath.Join(lib, "modules", release))
		}
	}
	for _, candidate := range append(candidates, dir) {
		if _, err := os.Stat(filepath.Join(candidate, builtinList)); err == nil {
			return candidate
		}
	}
	return ""
}

// kernelUnder picks the newest readable kernel with ublk that is installed under root.
func kernelUnder(root string) (kernel, error) {
	var images []string
	for _, pattern := range []string{"boot/vmlinuz-*", "usr/lib/modules/*/vmlinuz"} {
		matches, _ := fs.Glob(os.DirFS(root), pattern)
		images = append(images, matches...)
	}
	slices.SortFunc(images, func(a, b string) int { return slices.Compare(versionIn(b), versionIn(a)) })
	reasons := []error{errors.New("no boot/vmlinuz-RELEASE of Linux 6.5 or later with the ublk driver is there")}
	for _, name := range images {
		image := filepath.Join(root, name)
		if !recentEnough(name) || moduleDirOf(image) == "" {
			continue
		}
		k, err := openKernel(image)
		if err == nil {
			return k, nil
		}
		reasons = append(reasons, err)
	}
	return kernel{}, errors.Join(reasons...)
}

var versionPattern = regexp.MustCompile(`(\d+)\.(\d+)(?:\.(\d+))?(?:-(\d+))?`)

// versionIn finds a kernel's version in the name of a file or package.
func versionIn(name string) []int {
	var version []int
	if match := versionPattern.FindStringSubmatch(name); match != nil {
		for _, digits := range match[1:] {
			n, _ := strconv.Atoi(digits) // A part that is left out is 0.
			version = append(version, n)
		}
	}
	return version
}

// recentEnough holds package ublk's requirement.
func recentEnough(name string) bool { return slices.Compare(versionIn(name), []int{6, 5}) >= 0 }
