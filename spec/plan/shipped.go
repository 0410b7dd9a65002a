package plan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stampede/stampede/plans"
)

const suffix = ".toml"

// Names lists the shipped plans.
func Names() (names []string) {
	for _, file := range shippedFiles() {
		if name, isPlan := strings.CutSuffix(file, suffix); isPlan {
			names = append(names, name)
		}
	}
	return names
}

func shippedFiles() (files []string) {
	// An embedded folder cannot fail.
	_ = fs.WalkDir(plans.Files, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && path.Ext(name) != ".go" {
			files = append(files, name)
		}
		return nil
	})
	return files
}

// isShipped goes by the name alone, so that no program or folder called postgres is taken for a plan. ./NAME is the file.
func isShipped(name string) bool { return slices.Contains(Names(), strings.ToLower(name)) }

func openShipped(name string) (fs.File, error) {
	return plans.Files.Open(strings.ToLower(name) + suffix)
}

// unpackShipped returns a plan's folder, within one that is named after the content of all plans.
func unpackShipped(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	contents, sum := map[string][]byte{}, sha256.New()
	for _, file := range shippedFiles() {
		contents[file], _ = plans.Files.ReadFile(file)
		fmt.Fprintf(sum, "%q %q\n", file, contents[file])
	}
	root := filepath.Join(cache, "stampede", "plans", fmt.Sprintf("%.8x", sum.Sum(nil)))
	if _, err = os.Stat(root); err != nil {
		err = writeTree(root, contents)
	}
	return filepath.Join(root, path.Dir(strings.ToLower(name))), err
}

// writeTree makes the whole folder or none, also if another run does so at the same time.
func writeTree(root string, contents map[string][]byte) error {
	draft := fmt.Sprint(root, ".", os.Getpid())
	var err error
	for name, content := range contents {
		file := filepath.Join(draft, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o755))
	}
	if err == nil {
		err = os.Rename(draft, root)
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(draft))
}
