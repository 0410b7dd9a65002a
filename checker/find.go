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
// passes over names that start with a dot. Of the folder of a Jepsen run, it lists the
// history and none of what Jepsen keeps beside it. A folder with no log is an error.
func FindLogs(dir string) ([]string, error) {
	var logs []string
	// histories has the history of each Jepsen run, by its folder.
	histories := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		history, inRun := histories[filepath.Dir(filepath.FromSlash(path))]
		suffix := fixture.LogSuffix(path)
		// Jepsen writes neither of Stampede's own forms, so those are the user's.
		passed := path != "." && strings.HasPrefix(entry.Name(), ".") ||
			inRun && entry.Name() != history && suffix != fixture.ArrowSuffix && suffix != ".jsonl"
		switch {
		case passed && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			if history := jepsenHistory(filepath.Join(dir, path)); history != "" {
				histories[filepath.FromSlash(path)] = history
			}
		case !passed && (suffix != "" || inRun):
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

// jepsenHistory names the fullest form of the history in dir, if that is the folder of a Jepsen run.
func jepsenHistory(dir string) string {
	firstOf := func(names ...string) string {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return name
			}
		}
		return ""
	}
	if firstOf("results.edn", "jepsen.log", "test.jepsen", "test.fressian") == "" {
		return ""
	}
	return firstOf("history.edn", "history.json", "history.txt")
}
