//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var tinyFlags = []string{"--target", "nbd+unix:///?socket=s", "--overwrite", "--reset-cmd", "rm -f d.img", "--server", "./server"}

func buildTinyServer(t *testing.T, path, bug string) {
	t.Helper()
	run(t, repoDir, "cc", "-DBUG="+bug, "-o", path, "integration/testdata/tinynbd.c").want(t, 0)
}

// runWithoutStampede runs a bundle's script from another folder, with only the system's programs.
func runWithoutStampede(t *testing.T, script string, args ...string) ran {
	t.Helper()
	scratch := socketDir(t)
	cmd := command(t, t.TempDir(), "sh", append([]string{script}, args...)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "DURATION=0.2", "TMPDIR=" + scratch}
	ended := start(t, cmd)()
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("%s was left behind by\n%s", left[0].Name(), ended)
	}
	return ended
}

func TestABundleFailsOnItsServerAndPassesOnACorrectOne(t *testing.T) {
	const signal = "rm -f copy; kill -%s $(cat pid); until [ -e copy ]; do sleep 0.01; done"
	correct := filepath.Join(t.TempDir(), "server")
	buildTinyServer(t, correct, "NONE")
	for bug, c := range map[string]struct {
		commands, run []string
		step          string
	}{
		"FLUSH_IGNORED": {run: []string{"--crashes", "2"}, step: "CRASH, 0"},
		"STOP_LOSES":    {run: []string{"--restarts", "4", "--skip", "flush"}, step: "RESTART, 0"},
		"RELOAD_LOSES":  {commands: []string{"--during", fmt.Sprintf(signal, "USR1")}, run: []string{"--skip", "flush"}, step: "COMMAND, 1"},
		"COPY_EMPTY": {
			commands: []string{"--snapshot-cmd", fmt.Sprintf(signal, "USR2") + "; mv copy copy$STAMPEDE_SNAPSHOT; echo copy$STAMPEDE_SNAPSHOT"},
			step:     "SNAPSHOT, 0",
		},
		"ZERO_ABORTS": {step: ", ZERO, 0x"},
	} {
		t.Run(bug, func(t *testing.T) {
			t.Parallel()
			dir, flags := socketDir(t), slices.Concat(tinyFlags, c.commands)
			buildTinyServer(t, filepath.Join(dir, "server"), bug)
			runWith(t, dir, slices.Concat(flags, c.run), "--ops", "3000", "-o", "run.arrows.zst").want(t, exitViolation)
			run(t, dir, "stampede", slices.Concat([]string{"reduce", "run.arrows.zst", "--bundle", "bug", "--repeat", "1", "--json"}, flags)...).
				want(t, exitPass, `"reduced":true`, "showed the bug", "commands whole")

			moved := filepath.Join(t.TempDir(), "a bundle")
			run(t, dir, "mv", "bug", moved).want(t, 0)
			if program := readFile(t, filepath.Join(moved, "race.c")); strings.Count(program, c.step) != 1 || strings.Contains(program, "cat pid") {
				t.Errorf("want one step with %q, and no command, in\n%.2500s", c.step, program)
			}
			runWithoutStampede(t, filepath.Join(moved, "repro.sh")).want(t, 1, "FAILED")
			run(t, dir, "cp", correct, filepath.Join(moved, "files", "server")).want(t, 0)
			runWithoutStampede(t, filepath.Join(moved, "repro.sh")).want(t, 0, "passed")
		})
	}
}

func TestGitBisectNamesTheCommitPastOneThatDoesNotBuild(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	git := func(args ...string) string {
		t.Helper()
		return strings.TrimSpace(run(t, dir, "git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...).want(t, 0).Stdout)
	}
	git("init", "-q")
	source := readFile(t, filepath.Join(repoDir, "integration/testdata/tinynbd.c"))
	var commits []string
	// The first that git tries is the one that does not build.
	for i, bug := range []string{"NONE", "NONE", "NONE", "no_such_name", "NONE", "ZERO_IGNORED", "ZERO_IGNORED"} {
		writeFile(t, filepath.Join(dir, "server.c"), fmt.Sprintf("#define BUG %s /* %d */\n%s", bug, i, source))
		git("add", "server.c")
		git("commit", "-qm", bug)
		commits = append(commits, git("rev-parse", "HEAD"))
	}
	buildTinyServer(t, filepath.Join(dir, "server"), "ZERO_IGNORED")
	runWith(t, dir, tinyFlags, "--ops", "3000", "-o", "run.arrows.zst").want(t, exitViolation)
	run(t, dir, "stampede", slices.Concat([]string{"reduce", "run.arrows.zst", "-o", "small.arrows.zst"}, tinyFlags)...).want(t, exitPass, "in 10 of 10")

	git("bisect", "start", commits[6], commits[0])
	bisect := slices.Concat([]string{"bisect", "run", "stampede", "replay", "small.arrows.zst", "--bisect"}, tinyFlags, []string{"--reset-cmd", "rm -f d.img && cc -o server server.c"})
	run(t, dir, "git", bisect...).want(t, 0, commits[5]+" is the first", "does not start", "good: 3 replays passed")

	// Another bug says nothing of this one.
	buildTinyServer(t, filepath.Join(dir, "server"), "ZERO_ABORTS")
	run(t, dir, "stampede", slices.Concat([]string{"replay", "small.arrows.zst", "--bisect"}, tinyFlags)...).want(t, 125, "another way")
	run(t, dir, "stampede", "replay", "small.arrows.zst", "--bisect", "--no-such-flag").want(t, 125)
}

// programOf reduces a run of the tiny server with a bug, and builds its program with musl.
func programOf(t *testing.T, dir, bug string, flags ...string) {
	t.Helper()
	buildTinyServer(t, filepath.Join(dir, "server"), bug)
	runWith(t, dir, slices.Concat(tinyFlags, flags), "--ops", "3000", "-o", "run.arrows.zst").want(t, exitViolation)
	run(t, dir, "stampede", slices.Concat([]string{"reduce", "run.arrows.zst", "-o", "small.arrows.zst", "--program", "race.c", "--repeat", "1"}, tinyFlags)...).want(t, exitPass)
	run(t, dir, "musl-gcc", "-pthread", "-Wall", "-Wextra", "-Werror", "-o", "race", "race.c").want(t, 0)
}

func TestAProgramKeepsToItsRangeAndOffBusyTargets(t *testing.T) {
	const mebibyte = 1 << 20
	dir := socketDir(t)
	// The reduction is not told of the range again.
	programOf(t, dir, "ZERO_IGNORED", "--offset", "1M", "--length", "2M")
	before := strings.Repeat("x", 8*mebibyte)
	writeFile(t, filepath.Join(dir, "mine"), before)
	const race = "DURATION=0.2 ./race mine"

	run(t, dir, "flock", "mine", "sh", "-c", race).want(t, 2, "holds a lock")
	run(t, dir, "sh", "-c", "BASE=mine "+race).want(t, 2, "it is the BASE")
	socket := filepath.Join(dir, "theirs")
	theirs := command(t, dir, "qemu-nbd", "-t", "-k", socket, "-f", "raw", "mine")
	ended := start(t, theirs)
	awaitFile(t, socket)
	run(t, dir, "nbdinfo", "--size", "nbd+unix:///?socket=theirs").want(t, 0)
	run(t, dir, "sh", "-c", "RESET_CMD='rm mine' "+race).want(t, 2, "holds a lock")
	run(t, dir, "sh", "-c", "SERVER=true ./race 'nbd+unix:///?socket=theirs'").want(t, 2, "answers while SERVER does not run")
	if err := theirs.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	ended()
	if readFile(t, filepath.Join(dir, "mine")) != before {
		t.Fatal("a target was written that was refused")
	}

	run(t, dir, "sh", "-c", race).want(t, 0, "passed")
	after := readFile(t, filepath.Join(dir, "mine"))
	if after == before || after[:mebibyte] != before[:mebibyte] || after[3*mebibyte:] != before[3*mebibyte:] {
		t.Error("the program must write from 1 MiB up to 3 MiB, and nowhere else")
	}
}

func TestAReplayOnAUsedVolumeIsNoPass(t *testing.T) {
	dir := socketDir(t)
	target := slices.Concat(tinyFlags[:3], tinyFlags[5:])
	buildTinyServer(t, filepath.Join(dir, "server"), "ZERO_IGNORED")
	run(t, dir, "stampede", slices.Concat([]string{"run", "--ops", "3000", "-o", "run.arrows.zst"}, target)...).want(t, exitViolation, "add a --reset-cmd")
	buildTinyServer(t, filepath.Join(dir, "server"), "NONE")
	replay := slices.Concat([]string{"replay", "run.arrows.zst"}, target)
	run(t, dir, "stampede", replay...).want(t, exitInconclusive, "data of an earlier run")
	run(t, dir, "stampede", append(replay, "--reset-cmd", "rm d.img")...).want(t, exitPass)
}
