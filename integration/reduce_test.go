//go:build integration

package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// knownBug is a line of testdata/bugs/servers.tsv.
type knownBug struct{ name, uri, reset, server string }

func knownBugs(t *testing.T) (bugs []knownBug) {
	t.Helper()
	for line := range strings.Lines(readFile(t, filepath.Join(repoDir, "testdata/bugs/servers.tsv"))) {
		if f := strings.Split(strings.TrimSpace(line), "\t"); !strings.HasPrefix(line, "#") {
			bugs = append(bugs, knownBug{f[0], "nbd+unix:///" + strings.TrimPrefix(f[1], "-") + "?socket=s", f[2], f[3]})
		}
	}
	return bugs
}

func TestEachKnownBugReplays(t *testing.T) {
	for _, b := range knownBugs(t) {
		t.Run(b.name, func(t *testing.T) {
			run(t, repoDir, "scripts/bug.sh", b.name).want(t, exitViolation)
			if manual := readFile(t, filepath.Join(repoDir, "docs/bugs.md")); !strings.Contains(manual, "make bug-"+b.name+"`") {
				t.Error("docs/bugs.md does not list it")
			}
		})
	}
}

// runProgram runs a built reproducer against nbdkit.
func runProgram(t *testing.T, dir string, nbdkitArgs ...string) ran {
	t.Helper()
	return run(t, dir, "nbdkit", slices.Concat([]string{"-U", "-", "--run", `./race "$uri"`}, nbdkitArgs)...)
}

func TestFromARunToAProgramAndAGate(t *testing.T) {
	const reset = "truncate -s 0 d.img && truncate -s 256M d.img"
	dir := socketDir(t)
	run(t, dir, "sh", "-c", reset).want(t, 0)
	// The comment would end the program's own, if it were not quoted.
	broken, fixed := nbdkitFlags(dir, "--filter=cow file d.img # */ no C ??/"), nbdkitFlags(dir, "file d.img")
	runWith(t, dir, broken, "-o", "run.arrows.zst", "--duration", "40s").want(t, exitViolation)

	reduce := []string{"reduce", "run.arrows.zst", "--reset-cmd", reset, "-o", "small.arrows.zst"}
	run(t, dir, "stampede", slices.Concat(reduce, fixed, []string{"--time", "3s"})...).want(t, exitInconclusive, "did not come back")
	small := run(t, dir, "stampede", slices.Concat(reduce, broken, []string{"--json", "--program", "race.c", "--keep", "kept"})...).want(t, exitPass).report(t)
	if small.Ops > 12 || small.Verdict != "violation" {
		t.Errorf("reduced to %+v", small)
	}

	run(t, dir, "cc", "-pthread", "-Wall", "-Wextra", "-Werror", "-o", "race", "race.c").want(t, 0)
	runProgram(t, dir, "--filter=cow", "file", "d.img").want(t, 1, "expected:", "got:")
	runProgram(t, dir, "memory", "512").want(t, 2, "too small")
	onFile := start(t, command(t, dir, "./race", sparseFile(t, dir, 1<<30)))
	runProgram(t, dir, "file", "d.img").want(t, 0, "passed")
	onFile().want(t, 0, "passed")

	gate := []string{"replay", "kept", "--reset-cmd", reset, "--repeat", "3", "--json", "--junit", "gate.xml"}
	run(t, dir, "stampede", slices.Concat(gate, broken)...).want(t, exitViolation, `"replays":{"made":3`)
	run(t, dir, "stampede", slices.Concat(gate, fixed)...).want(t, exitPass, `"replays":{"made":3,"failed":0}`)
}

// Each of these faults needs another part of the program's check.
func TestProgramsCatchEachKindOfFinding(t *testing.T) {
	for _, fault := range []string{"lost-write", "split-write", "torn-write", "mirror-order", "discard-spill"} {
		t.Run(fault, func(t *testing.T) {
			dir := socketDir(t)
			target := []string{"--target", "mem", "--size", "16GiB", "--contract", "regular", "--fault", fault}
			runWith(t, dir, target, "--workload", "mixed", "-o", "run.arrows.zst").want(t, exitViolation)
			run(t, dir, "stampede", slices.Concat([]string{"reduce", "run.arrows.zst", "-o", "small.jsonl", "--program", "race.c", "--repeat", "2"}, target)...).want(t, exitPass)
			run(t, dir, "cc", "-pthread", "-o", "race", "race.c").want(t, 0)
			start(t, command(t, dir, "stampede-record", "--serve", "--target", nbdURI(dir), "--size", "16GiB", "--fault", fault))
			awaitFile(t, nbdSocket(dir))
			run(t, dir, "./race", nbdURI(dir)).want(t, 1, "FAILED")
		})
	}
}
