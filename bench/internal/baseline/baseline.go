// Package baseline builds the earlier version of Stampede that benchmarks compare with.
package baseline

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Commit is taken from the history of the repository that holds the working directory.
const Commit = "5df7d36"

// Build puts the commit's programs under dir, and returns the path of its stampede.
func Build(dir string) (string, error) {
	const script = `set -e; mkdir "$1"; git -C "$(git rev-parse --show-toplevel)" archive -o "$1/source.tar" "$2"
cd "$1"; tar -xf source.tar; go build -buildvcs=false -o bin/ ./cmd/...`
	source := filepath.Join(dir, "baseline")
	if out, err := exec.Command("sh", "-c", script, "sh", source, Commit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build commit %s, which needs a clone with its history: %w\n%s", Commit, err, out)
	}
	return filepath.Join(source, "bin", "stampede"), nil
}
