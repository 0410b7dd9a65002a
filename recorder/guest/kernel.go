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

// kernel is a bootable image and its modules.
type kernel struct {
	image string
	// moduleDir has been through depmod. It is empty if all drivers are built in.
	moduleDir string
}

// namedVersion is a --kernel such as 6.12, 6.12.107 or 6.12.107+deb12-amd64.
var namedVersion = regexp.MustCompile(`^\d+\.\d+[\w.+~-]*$`)

func findKernel(ctx context.Context, chosen string, arch architecture, notices io.Writer) (kernel, error) {
	if chosen == "" && arch.native() {
		for _, image := range imagesUnder("/") {
			if k, err := openImage(ctx, image); err == nil && recentEnough(image) && k.has(ublkModule, "9p", "9pnet_virtio", "overlay") {
				return k, nil
			}
		}
	}
	if chosen == "" || strings.EqualFold(chosen, "download") {
		return downloadedKernel(ctx, "", arch, notices)
	}
	if _, err := os.Stat(chosen); err != nil && namedVersion.MatchString(chosen) {
		return downloadedKernel(ctx, chosen, arch, notices)
	}
	k, err := openKernel(ctx, chosen, arch)
	if err != nil {
		return kernel{}, fmt.Errorf("cannot use the kernel %s, which must be an image, a build tree, a .deb or a version: %w", chosen, err)
	}
	return k, nil
}

func openKernel(ctx context.Context, path string, arch architecture) (kernel, error) {
	path, err := realPath(path)
	if err != nil {
		return kernel{}, err
	}
	built := filepath.Join(path, arch.builtImage)
	switch info, err := os.Stat(path); {
	case err != nil:
		return kernel{}, err
	case exists(built):
		return openImage(ctx, built)
	case info.IsDir():
		return kernelUnder(ctx, path)
	case strings.EqualFold(filepath.Ext(path), ".deb"):
		return packagedKernel(ctx, path)
	}
	return openImage(ctx, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openImage takes an image with no modules to be found to have its drivers built in.
func openImage(ctx context.Context, image string) (kernel, error) {
	f, err := os.Open(image)
	if err != nil {
		return kernel{}, err
	}
	defer f.Close()
	k := kernel{image: image}
	if dir := moduleDirOf(image); dir != "" {
		k.moduleDir, err = indexModules(ctx, dir)
	}
	return k, err
}

// moduleDirOf knows the three layouts in use: ROOT/boot/vmlinuz-RELEASE with ROOT/lib/modules/RELEASE,
// an image inside its module folder, and TREE/arch/ARCH/boot/IMAGE.
func moduleDirOf(image string) string {
	dir := filepath.Dir(image)
	var candidates []string
	if _, release, ok := strings.Cut(filepath.Base(image), "-"); ok {
		for _, lib := range []string{filepath.Join(dir, "../lib"), filepath.Join(dir, "../usr/lib"), "/lib"} {
			candidates = append(candidates, filepath.Join(lib, "modules", release))
		}
	}
	for _, candidate := range append(candidates, dir, filepath.Join(dir, "../../..")) {
		if exists(filepath.Join(candidate, builtinList)) {
			return candidate
		}
	}
	return ""
}

// imagesUnder lists the kernels that are installed under root, the newest first.
func imagesUnder(root string) (images []string) {
	for _, pattern := range []string{"boot/vmlinuz-*", "usr/lib/modules/*/vmlinuz"} {
		matches, _ := fs.Glob(os.DirFS(root), pattern)
		images = append(images, matches...)
	}
	slices.SortStableFunc(images, func(a, b string) int { return slices.Compare(versionIn(b), versionIn(a)) })
	for i, name := range images {
		images[i] = filepath.Join(root, name)
	}
	return images
}

// kernelUnder picks the newest kernel of an unpacked package.
func kernelUnder(ctx context.Context, root string) (kernel, error) {
	images := imagesUnder(root)
	if len(images) == 0 {
		return kernel{}, errors.New("it holds no boot/vmlinuz-RELEASE, and no image that was built")
	}
	return openImage(ctx, images[0])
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
