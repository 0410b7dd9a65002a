//go:build integration

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/hunt"
)

// huntPlan has two bugs, each under one value of one variable, and a value under which nothing starts.
const huntPlan = `target = "nbd+unix:///?socket=s"
overwrite = true
duration = "500ms"
server = '''
case $BUILD in
good) fault= ;;
discards) fault=--fault=discard-spill ;;
zeroes) fault=--fault=zero-spill ;;
broken) echo cannot start as process $$; exit 1 ;;
esac
exec stampede serve --size 64M --target "nbd+unix:///?socket=s" $fault
'''
[vary]
BUILD = ["good", "discards", "zeroes", "broken"]
NOISE = ["a", "b"]
`

func huntIn(t *testing.T, dir string) *hunt.Report {
	t.Helper()
	found, err := hunt.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestShardsOfAHuntMergeIntoOneShortList(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "p.toml"), huntPlan)
	// Each round resumes the last, so a slow machine only takes more of them.
	var found *hunt.Report
	for round := 0; found == nil || len(found.Bugs) < 2 || len(found.Inconclusive) == 0; round++ {
		if round == 10 {
			t.Fatal(found)
		}
		run(t, dir, "parallel", "--will-cite", "stampede hunt p.toml --time 6s --shard {}/2 -o shard-{}", ":::", "1", "2")
		if err := os.RemoveAll(filepath.Join(dir, "found")); err != nil {
			t.Fatal(err)
		}
		run(t, dir, "stampede", "merge", "shard-1", "shard-2", "-o", "found")
		found = huntIn(t, filepath.Join(dir, "found"))
	}
	var needs []string
	for _, bug := range found.Bugs {
		needs = append(needs, bug.NeedsText())
	}
	if slices.Sort(needs); !slices.Equal(needs, []string{"BUILD=discards", "BUILD=zeroes"}) || len(found.Inconclusive) != 1 {
		t.Fatal(found)
	}
	run(t, t.TempDir(), "sh", filepath.Join(dir, "found", found.Bugs[0].Folder, "repro.sh")).want(t, exitViolation)

	run(t, dir, "stampede", "merge", "shard-1", "shard-2", "-o", "new", "--junit", "new.xml").want(t, exitViolation)
	run(t, dir, "stampede", "merge", "shard-1", "shard-2", "-o", "old", "--junit", "old.xml", "--known", "found").want(t, exitPass)
	if !strings.Contains(readFile(t, filepath.Join(dir, "new.xml")), `failures="2"`) || !strings.Contains(readFile(t, filepath.Join(dir, "old.xml")), `failures="0"`) {
		t.Error("the JUnit files do not tell new bugs from known ones")
	}
	run(t, dir, "stampede", "merge", "shard-1", "-o", "half", "--known", "found").want(t, exitInconclusive)
}

func TestAKilledHuntLosesNothingAndResumes(t *testing.T) {
	dir, scratch := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(dir, "p.toml"), huntPlan)
	args := []string{"TMPDIR=" + scratch, "stampede", "hunt", "p.toml", "--set", "BUILD=zeroes", "--set", "NOISE=a", "--reset-cmd", "true kumquat", "-o", "found"}
	cmd := command(t, dir, "env", args...)
	wait := start(t, cmd)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		var list hunt.Report
		content, _ := os.ReadFile(filepath.Join(dir, "found/bugs.json"))
		if json.Unmarshal(content, &list) == nil && len(list.Bugs) > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("nothing was found")
		}
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	wait()
	run(t, dir, "stampede", "check", filepath.Join("found", huntIn(t, filepath.Join(dir, "found")).Bugs[0].Folder)).want(t, exitViolation)

	run(t, dir, "env", append(args, "--time", "100ms")...).want(t, exitViolation)
	if found := huntIn(t, filepath.Join(dir, "found")); len(found.Bugs) != 1 || found.Bugs[0].Requests == 0 {
		t.Error(found)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Error("left behind:", left)
	}
	run(t, dir, "grep", "kumquat", "found/bugs.json", "found/index.html").want(t, 1)
}

func TestAHuntPassesOnlyOnVerdicts(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "p.toml"), huntPlan)
	run(t, dir, "stampede", "hunt", "p.toml", "--set", "BUILD=broken", "--time", "1h", "-o", "broken").want(t, exitInconclusive)
	run(t, dir, "stampede", "hunt", "p.toml", "--set", "BUILD=good", "--time", "1s", "-o", "good").want(t, exitPass)
	if logs, _ := filepath.Glob(filepath.Join(dir, "good/*/*")); len(logs) > 0 {
		t.Error("passing runs were kept:", logs)
	}
	run(t, dir, "stampede", "hunt", "p.toml", "--set", "BILD=good", "-o", "typo").want(t, exitInvalid)
}

func TestTheExamplePlanCutsThePowerAndTakesSnapshots(t *testing.T) {
	dir := t.TempDir()
	r := run(t, dir, "stampede", "run", "--plan", filepath.Join(repoDir, "docs/examples/storage.toml"), "--duration", "2s", "--json")
	r.want(t, exitPass)
	for _, want := range []string{`"crashes":7`, `"snapshot":3`, `"storage_faults":"power,delay"`} {
		if !strings.Contains(r.Stdout, want) {
			t.Errorf("no %s in %s", want, r)
		}
	}
	if junit := readFile(t, filepath.Join(dir, "out/junit.xml")); !strings.Contains(junit, `tests="1" failures="0" errors="0"`) {
		t.Error(junit)
	}
}
