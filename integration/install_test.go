//go:build integration

package integration

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// installWorks uses the programs in dir far from the checkout, with neither Go nor another Stampede on PATH.
func installWorks(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"stampede", "stampede-record"} {
		program, err := elf.Open(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		libraries, err := program.ImportedLibraries()
		if closeErr := program.Close(); err != nil || closeErr != nil || len(libraries) > 0 {
			t.Fatalf("%s is not static: %v, %v, %v", name, libraries, err, closeErr)
		}
	}
	cmd := command(t, t.TempDir(), filepath.Join(dir, "stampede"), "run", "--vm", "--accel", "tcg", "--json")
	cmd.Env = append(os.Environ(), "PATH=/usr/bin:/bin")
	if r := start(t, cmd)().want(t, exitPass).report(t); r.Ops < 200 {
		t.Errorf("the run made only %d operations", r.Ops)
	}
}

func TestInstallFromAClone(t *testing.T) {
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "a prefix")
	run(t, repoDir, "make", "install", "PREFIX="+prefix).want(t, exitPass)
	installWorks(t, filepath.Join(prefix, "bin"))
	run(t, prefix, "bash", "-c", ". share/bash-completion/completions/stampede && complete -p stampede").want(t, exitPass, "__start_stampede")

	run(t, repoDir, "make", "uninstall", "PREFIX="+prefix).want(t, exitPass)
	if left := run(t, prefix, "find", ".", "-type", "f").want(t, exitPass); left.Stdout != "" {
		t.Errorf("uninstall left files:\n%s", left)
	}
}

func TestInstallFromAnArchive(t *testing.T) {
	t.Parallel()
	dist, unpacked := t.TempDir(), t.TempDir()
	run(t, repoDir, "make", "dist", "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH).want(t, exitPass)
	run(t, dist, "sha256sum", "--check", "SHA256SUMS").want(t, exitPass, "_linux_"+runtime.GOARCH+".tar.gz: OK")
	archives, err := filepath.Glob(filepath.Join(dist, "*.tar.gz"))
	if err != nil || len(archives) != 1 {
		t.Fatalf("want one archive: %v, %v", archives, err)
	}
	run(t, unpacked, "tar", "--strip-components=1", "-xf", archives[0]).want(t, exitPass)
	run(t, unpacked, "cat", "THIRD-PARTY-LICENSES").want(t, exitPass, "porcupine", "Anish Athalye")
	installWorks(t, unpacked)
}
