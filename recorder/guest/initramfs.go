package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
)

// initramfs holds init, and the modules that come before the host's files. It is not compressed: emulation unpacks slowly.
func initramfs(init string, modules []string) ([]byte, error) {
	sources := map[string]string{"/init": init}
	var list []byte
	for _, path := range modules {
		name := "/" + filepath.Base(path)
		sources[name], list = path, fmt.Appendln(list, name)
	}
	var whole bytes.Buffer
	archive := cpio.NewWriter(&whole)
	add := func(name string, content []byte) error {
		if err := archive.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | 0o755, Links: 1, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	for name, path := range sources {
		content, err := os.ReadFile(path)
		if err == nil {
			err = add(name, content)
		}
		if err != nil {
			return nil, err
		}
	}
	err := errors.Join(add(inside.ModuleList, list), archive.Close())
	return whole.Bytes(), err
}

// parseCopy reads SOURCE[:DESTINATION]. As with cp, a destination that ends in a slash is a folder to put the source in.
func parseCopy(text, workDir string) (inside.Copy, error) {
	source, destination, _ := strings.Cut(text, ":")
	if destination == "" {
		destination = source
	} else if strings.HasSuffix(destination, "/") {
		destination += filepath.Base(source)
	}
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(workDir, path)
	}
	destination = absolute(destination)
	source, err := filepath.EvalSymlinks(absolute(source))
	if err != nil {
		return inside.Copy{}, err
	}
	if destination == "/" || destination != source && strings.HasPrefix(destination, source+"/") {
		return inside.Copy{}, fmt.Errorf("%s cannot take it: name another place, as SOURCE:DESTINATION", destination)
	}
	return inside.Copy{Source: source, Destination: destination}, nil
}
