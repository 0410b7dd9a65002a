package checker

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stampede/stampede/checker/internal/fixture"
)

// FindLogs lists the logs in a folder and below it, in a fixed order, by their
// slash-separated paths from there. It goes by the ending of a file's name, and
// passes over names that start with a dot. A folder with no log is an error.
func FindLogs(dir string) ([]string, error) {
	var logs []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch hidden := path != "." && strings.HasPrefix(entry.Name(), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && fixture.LogSuffix(path) != "":
			// A pipe or a link to a device would never end.
			if info, err := os.Stat(filepath.Join(dir, path)); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%q is not a regular file", path)
			}
			logs = append(logs, path)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("in the folder %s: %w", dir, err)
	}
	if len(logs) == 0 {
		return nil, fmt.Errorf("the folder %s holds no log: no file's name ends in %s", dir, strings.Join(fixture.LogSuffixes, ", "))
	}
	return logs, nil
}
