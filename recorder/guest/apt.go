package guest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// apt runs the host's apt, with the host's sources and keys, in a folder.
type apt struct {
	dir     string
	options []string
}

// fetchKernelPackages puts the packages of a kernel with ublk into dir.
func fetchKernelPackages(ctx context.Context, dir string, arch architecture) error {
	a := apt{dir: dir}
	if a.download(ctx, arch) == nil {
		return nil
	}
	// The host's lists may be empty, or name a kernel that the archive has
	// dropped, and only root can renew them.
	updateErr := a.useOwnLists(ctx)
	if err := a.download(ctx, arch); err != nil {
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

func (a *apt) download(ctx context.Context, arch architecture) error {
	for _, metapackage := range []string{
		"linux-image-cloud-" + arch.name,      // Debian 13 and later
		"linux-image-6.12-cloud-" + arch.name, // Debian 12
		"linux-image-generic",                 // Ubuntu 24.04 and later
		"linux-image-generic-hwe-22.04",
	} {
		if packages := a.kernelDependencies(ctx, metapackage, nil); len(packages) > 0 {
			_, err := a.run(ctx, "apt-get", append([]string{"download"}, packages...)...)
			return err
		}
	}
	return errors.New("apt's sources have no such kernel")
}

var kernelDependency = regexp.MustCompile(`(?m)^\s*Depends: (linux-(?:image|base|binary|modules|modules-extra)-\d\S*)$`)

// kernelDependencies adds to found the images and modules that name depends on.
func (a *apt) kernelDependencies(ctx context.Context, name string, found []string) []string {
	// A package that this distribution lacks is an error to apt, and lists nothing.
	listing, _ := a.run(ctx, "apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "depends", "--important", name)
	for _, match := range kernelDependency.FindAllStringSubmatch(listing, -1) {
		if p := match[1]; recentEnough(p) && !slices.Contains(found, p) {
			found = a.kernelDependencies(ctx, p, append(found, p))
		}
	}
	return found
}

func (a *apt) run(ctx context.Context, program string, args ...string) (string, error) {
	return output(ctx, a.dir, program, slices.Concat(a.options, args)...)
}
