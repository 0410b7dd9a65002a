package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// apt runs the host's apt, with the host's sources and keys, in a folder.
type apt struct {
	dir     string
	options []string
}

// fetchKernelPackages puts the packages of a generic kernel into dir. Without a version it is the distribution's default.
func fetchKernelPackages(ctx context.Context, dir string, arch architecture, version string) error {
	a := apt{dir: dir}
	if a.download(ctx, arch, version) == nil {
		return nil
	}
	// The host's lists may be empty, or name a kernel that the archive has
	// dropped, and only root can renew them.
	updateErr := a.useOwnLists(ctx)
	if err := a.download(ctx, arch, version); err != nil {
		return errors.Join(err, updateErr)
	}
	return nil // An unrelated source may fail its update.
}

func (a *apt) useOwnLists(ctx context.Context) error {
	lists, config := filepath.Join(a.dir, "lists"), filepath.Join(a.dir, "apt.conf")
	a.options = []string{"-c", config, "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + a.dir, "-o", "Acquire::Languages=none"}
	// The hooks under APT::Update look after the host's own lists.
	err := errors.Join(os.WriteFile(config, []byte("#clear APT::Update;\n"), 0o644), os.MkdirAll(filepath.Join(lists, "partial"), 0o755))
	if err == nil {
		_, err = a.run(ctx, "apt-get", "update")
	}
	return err
}

func (a *apt) download(ctx context.Context, arch architecture, version string) (err error) {
	var packages []string
	if version == "" {
		packages, err = a.defaultKernel(ctx, arch)
	} else {
		packages, err = a.kernelOfVersion(ctx, arch, version)
	}
	if err != nil {
		return err
	}
	_, err = a.run(ctx, "apt-get", append([]string{"download"}, packages...)...)
	return err
}

func (a *apt) defaultKernel(ctx context.Context, arch architecture) ([]string, error) {
	for _, metapackage := range []string{
		"linux-image-" + arch.name,      // Debian 13 and later
		"linux-image-6.12-" + arch.name, // Debian 12
		"linux-image-generic",           // Ubuntu 24.04 and later
		"linux-image-generic-hwe-22.04",
	} {
		if packages := a.kernelDependencies(ctx, metapackage, nil); len(packages) > 0 && recentEnough(packages[0]) {
			return packages, nil
		}
	}
	return nil, errors.New("apt's sources have no kernel of Linux 6.5 or later")
}

// kernelOfVersion takes the newest generic kernel whose release begins with version.
func (a *apt) kernelOfVersion(ctx context.Context, arch architecture, version string) ([]string, error) {
	listing, err := a.run(ctx, "apt-cache", "pkgnames", "linux-")
	if err != nil {
		return nil, err
	}
	generic := regexp.MustCompile(`(?m)^linux-image-((\d+\.\d+\.\d+(?:-\d+)?)[^-\s]*-(?:generic|` + arch.name + `))$`)
	kernels := generic.FindAllStringSubmatch(listing, -1)
	slices.SortFunc(kernels, func(a, b []string) int { return slices.Compare(versionIn(b[1]), versionIn(a[1])) })
	wanted := regexp.MustCompile(`^` + regexp.QuoteMeta(version) + `(\D|$)`)
	var offered []string
	for _, match := range kernels {
		name, release := match[0], match[1]
		if offered = append(offered, match[2]); !wanted.MatchString(release) {
			continue
		}
		packages := a.kernelDependencies(ctx, name, []string{name})
		// Ubuntu keeps many drivers in a package on which the image does not depend.
		if extra := "linux-modules-extra-" + release; slices.Contains(strings.Fields(listing), extra) {
			packages = append(packages, extra)
		}
		return packages, nil
	}
	return nil, fmt.Errorf("apt offers no Linux %s, but: %s", version, strings.Join(slices.Compact(offered), ", "))
}

var kernelDependency = regexp.MustCompile(`(?m)^\s*Depends: (linux-(?:image|base|binary|modules|modules-extra)-\d\S*)$`)

// kernelDependencies adds to found the images and modules that name depends on.
func (a *apt) kernelDependencies(ctx context.Context, name string, found []string) []string {
	// A package that this distribution lacks is an error to apt, and lists nothing.
	listing, _ := a.run(ctx, "apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "depends", "--important", name)
	for _, match := range kernelDependency.FindAllStringSubmatch(listing, -1) {
		if p := match[1]; !slices.Contains(found, p) {
			found = a.kernelDependencies(ctx, p, append(found, p))
		}
	}
	return found
}

func (a *apt) run(ctx context.Context, program string, args ...string) (string, error) {
	return output(ctx, a.dir, program, slices.Concat(a.options, args)...)
}
