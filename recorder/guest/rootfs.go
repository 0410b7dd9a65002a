package guest

import (
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/stampede/stampede/recorder/guest/internal/wire"
)

// maxCopiedBytes keeps the initramfs well within what a kernel can be handed.
const maxCopiedBytes = 1 << 30

// rootFS is the plan of the guest's file system, by absolute path.
type rootFS struct {
	entries     map[string]entry
	copiedBytes int64
	// clash is the last attempt to put a file in a folder's place, or the reverse.
	clash error
}

type entry struct {
	kind cpio.FileMode
	// source is a file's path on the host, or a link's target in the guest.
	source string
}

func (r *rootFS) put(name string, e entry) {
	if r.entries == nil {
		r.entries = map[string]entry{}
	}
	if old, ok := r.entries[name]; ok && old.kind != e.kind {
		if old.kind == cpio.TypeDir {
			r.clash = fmt.Errorf("%s is a folder there: end it with a slash to copy into it", name)
		} else if e.kind == cpio.TypeDir {
			r.clash = fmt.Errorf("%s is a file there", name)
		}
	}
	r.entries[name] = e
	if parent := path.Dir(name); parent != "/" {
		r.put(parent, entry{kind: cpio.TypeDir})
	}
}

func (r *rootFS) addProgramAndFiles(ctx context.Context, init string, files []string) error {
	for _, dir := range []string{"/tmp", "/run", wire.WorkDir, wire.ModuleDir} {
		r.put(dir, entry{kind: cpio.TypeDir})
	}
	if err := r.copy(ctx, init, "/init"); err != nil {
		return err
	}
	r.put("/usr/bin/"+filepath.Base(init), entry{cpio.TypeSymlink, "/init"})
	for _, file := range files {
		source, destination, err := parseCopy(file)
		if err == nil {
			err = r.copy(ctx, source, destination)
		}
		if err = errors.Join(err, r.clash); err != nil {
			return fmt.Errorf("copy %s into the guest: %w", file, err)
		}
	}
	return nil
}

func (r *rootFS) addModules(paths []string) {
	for i, p := range paths {
		r.put(fmt.Sprintf("%s/%02d-%s", wire.ModuleDir, i, filepath.Base(p)), entry{cpio.TypeReg, p})
	}
}

// parseCopy reads SOURCE[:DESTINATION]. As with cp, a destination that ends in
// a slash is a folder to put the source in.
func parseCopy(text string) (source, destination string, err error) {
	volume := filepath.VolumeName(text)
	source, destination, _ = strings.Cut(text[len(volume):], ":")
	if destination == "" {
		destination = filepath.ToSlash(source)
	} else if strings.HasSuffix(destination, "/") {
		destination += filepath.Base(source)
	}
	if !path.IsAbs(destination) {
		destination = path.Join(wire.WorkDir, destination)
	}
	destination = path.Clean(destination)
	for _, own := range []string{"/", "/init", "/dev", "/proc", "/sys", wire.ModuleDir} {
		if destination == own || strings.HasPrefix(destination, own+"/") {
			return "", "", fmt.Errorf("the guest needs %s for itself: name another place, as SOURCE:DESTINATION", own)
		}
	}
	return volume + source, destination, nil
}

// copy follows symbolic links, whose targets the guest would not have. The
// system's limit on their depth ends a cycle.
func (r *rootFS) copy(ctx context.Context, source, destination string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		if err := r.copyFile(source, destination); err != nil {
			return err
		}
		return r.copyLibraries(ctx, source)
	}
	r.put(destination, entry{kind: cpio.TypeDir})
	children, err := os.ReadDir(source)
	for _, child := range children {
		if err := r.copy(ctx, filepath.Join(source, child.Name()), path.Join(destination, child.Name())); err != nil {
			return err
		}
	}
	return err
}

func (r *rootFS) copyFile(source, destination string) error {
	e := entry{cpio.TypeReg, source}
	if r.entries[destination] == e {
		return nil
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a folder", source)
	}
	if r.copiedBytes += info.Size(); r.copiedBytes > maxCopiedBytes {
		return fmt.Errorf("the files come to more than %d GiB with %s: make large ones inside the guest", maxCopiedBytes>>30, source)
	}
	r.put(destination, e)
	return nil
}

// libraryLine matches "name => /path (0x...)" and "/path (0x...)" in ldd's output.
var libraryLine = regexp.MustCompile(`(?m)^\s*(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$`)

// copyLibraries does nothing unless source is linked dynamically.
func (r *rootFS) copyLibraries(ctx context.Context, source string) error {
	if !needsLibraries(source) {
		return nil
	}
	source, err := filepath.Abs(source)
	if err != nil {
		return err
	}
	listing, err := output(ctx, "", "ldd", source)
	if err == nil && strings.Contains(listing, "=> not found") {
		err = errors.New(listing)
	}
	if err != nil {
		return fmt.Errorf("cannot find the shared libraries of %s; link it statically: %w", source, err)
	}
	for _, match := range libraryLine.FindAllStringSubmatch(listing, -1) {
		if err := r.copyFile(match[1], path.Clean(match[1])); err != nil {
			return err
		}
	}
	return nil
}

func needsLibraries(source string) bool {
	program, err := elf.Open(source)
	if err != nil {
		return false
	}
	defer program.Close()
	libraries, _ := program.ImportedLibraries()
	return len(libraries) > 0
}

// write makes the initramfs. It is not compressed: emulation unpacks slowly.
func (r *rootFS) write(name string) (sizeBytes int64, err error) {
	f, err := os.Create(name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	buffered := bufio.NewWriter(f)
	archive := cpio.NewWriter(buffered)
	// Sorting puts each folder before what it holds.
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		if err := r.entries[name].write(archive, name[1:]); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(archive.Close(), buffered.Flush()); err != nil {
		return 0, err
	}
	return f.Seek(0, io.SeekCurrent)
}

// write makes everything executable, since an unzipped or Windows file has lost that bit.
func (e entry) write(archive *cpio.Writer, name string) error {
	var content io.Reader = strings.NewReader(e.source)
	header := cpio.Header{Name: name, Mode: e.kind | 0o755, Links: 1, Size: int64(len(e.source))}
	if e.kind == cpio.TypeReg {
		f, err := os.Open(e.source)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		content, header.Size = f, info.Size()
	}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err := io.CopyN(archive, content, header.Size)
	return err
}
