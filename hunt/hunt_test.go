package hunt

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/spec/plan"
)

const sample = `target = "d.img"
overwrite = true
server = "serve"
storage = "data"
storage-faults = "power,errors,delay"
crashes = 3
crash-cmd = "off"
[vary]
A = [1, 2, 3, 4]
B = [1, 2, 3, 4]
C = [1, 2, 3]
D = [1, 2]
during = ["", "move -p kumquat", "move -p loquat"]
`

func spaceOf(t *testing.T, content string, o Options) *space {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.toml")
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	p, err := plan.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	o.Plans = []*plan.Plan{p}
	spaces, err := newSpaces(o)
	if err != nil {
		t.Fatal(err)
	}
	s := spaces[0]
	s.tried, s.jobs = newReport().triedOf(p.Name), 1
	s.announce()
	return s
}

func draw(t *testing.T, s *space, runs int, bugs ...*Bug) (trials []trial) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for range runs {
		next := s.choose(random, bugs)
		if _, err := next.run.Resolve(s.use); err != nil {
			t.Fatal(next.commandLine(), err)
		}
		s.count(next, checker.Pass)
		trials = append(trials, next)
	}
	return trials
}

func TestPairsAreCoveredEarlyAndPartsAreLeftOut(t *testing.T) {
	s := spaceOf(t, sample, Options{})
	// 16 runs are the least that can do it, and chance alone takes about 70.
	trials := draw(t, s, 32)
	if s.tried.PairsTried() != s.tried.PairsInAll() || s.tried.PairsInAll() != 101 {
		t.Errorf("%d of %d pairs", s.tried.PairsTried(), s.tried.PairsInAll())
	}
	if first := trials[0]; len(first.LeftOut) > 0 || first.Variables["A"] != "1" {
		t.Errorf("the first run is %+v", first.Choices)
	}
	for _, part := range []string{"zero", "discard", "errors", "delay", partCrashes} {
		if without := len(trials) - s.tried.Parts[part]; without == 0 || without > len(trials)/2 {
			t.Errorf("%d of %d runs were without %s", without, len(trials), part)
		}
	}
}

func TestAKnownBugIsSteeredAround(t *testing.T) {
	s := spaceOf(t, sample, Options{})
	bug := &Bug{Plan: s.plan.Name, Failed: 1, Shape: []string{"discard"}, Needs: map[string][]string{"D": {"1"}}}
	hit, behind := 0, 0
	for _, next := range draw(t, s, 40, bug) {
		if bug.triggeredBy(next.Choices) {
			hit++
		} else if next.Variables["D"] == "1" {
			behind++
		}
	}
	if hit > 2 || behind < 10 {
		t.Errorf("%d runs met the bug, and %d looked behind it", hit, behind)
	}
}

func TestABugIsExpectedBeyondTheValuesThatItsReducedRunNeeds(t *testing.T) {
	s := spaceOf(t, sample, Options{})
	bug := &Bug{
		Plan: s.plan.Name, Rules: []string{"lost"}, Requests: 3, Failed: 1, Shape: []string{"discard"}, Triggers: []string{"D"},
		Needs: map[string][]string{"A": {"1"}, "D": {"2"}}, Passes: map[string][]string{"A": {"2", "3", "4"}, "D": {"1"}},
	}
	violation := func(rule, d, part string) *Bug {
		return &Bug{Plan: bug.Plan, Rules: []string{rule}, Choices: Choices{Variables: map[string]string{"A": "3", "D": d}, Parts: []string{part}}}
	}
	if again := violation("lost", "2", "discard"); !bug.resembles(again) || bug.explains(again) {
		t.Error("a violation under another A must resemble the bug, and no more")
	}
	for _, other := range []*Bug{violation("torn", "2", "discard"), violation("lost", "1", "discard"), violation("lost", "2", "zero")} {
		if bug.resembles(other) {
			t.Errorf("%+v is taken for the bug", other)
		}
	}
	if met := slices.DeleteFunc(draw(t, s, 40, bug), func(next trial) bool { return !bug.threatens(next.Choices) }); len(met) > 4 {
		t.Errorf("%d of 40 runs may meet the bug", len(met))
	}
}

func TestNoListHoldsACommandsArguments(t *testing.T) {
	s := spaceOf(t, sample, Options{Flags: []string{"--reset-cmd=make kumquat"}})
	for _, next := range draw(t, s, 6) {
		shared := strings.Join(append(next.sharedLine(), pairsOf(next.Choices)...), " ")
		if strings.Contains(shared, "quat") || !slices.Contains(next.commandLine(), "make kumquat") {
			t.Error(shared, next.commandLine())
		}
	}
	if len(s.tried.Values["during"]) != 3 {
		t.Error(s.tried.Values)
	}
	if _, err := s.trial(Choices{Variables: map[string]string{"A": "$(planted)"}}); err == nil {
		t.Error("a value from a list was taken")
	}
}

func TestAnyFlagMayVary(t *testing.T) {
	s := spaceOf(t, sample, Options{Sets: []string{"A=9", "kernel=6.1", "kernel=6.2"}, Flags: []string{"--during=fixed"}})
	kernels := map[string]bool{}
	for _, next := range draw(t, s, 6) {
		if kernels[next.run.Kernel] = true; !slices.Contains(next.run.Environment(), "A=9") || !slices.Equal(next.run.During, []string{"fixed"}) {
			t.Error(next.commandLine())
		}
	}
	if !kernels["6.1"] || !kernels["6.2"] {
		t.Error(kernels)
	}
}

func TestOnlyScratchTargetsRunSideBySide(t *testing.T) {
	for content, shared := range map[string]bool{
		`target = "d.img"`:                                 false,
		`target = "nbd+unix:///?socket=s"`:                 false,
		"target = '/dev/md0'\ndisk = '1G'":                 false,
		`target = "../d.img"`:                              true,
		`target = "nbd+unix:///?socket=/run/s"`:            true,
		`target = "nbd://localhost"`:                       true,
		"target = 'd.img'\nvia = 'sudo'":                   true,
		"[vary]\ntarget = ['d.img', '/dev/loop9']":         true,
		"target = 'd.img'\nlink = 'localhost:1=unix:real'": true,
	} {
		if s := spaceOf(t, "overwrite = true\n"+content, Options{}); s.shared != shared {
			t.Errorf("%q: shared is %v", content, s.shared)
		}
	}
}

func TestResultsAreGroupedByShapeAndNeeds(t *testing.T) {
	reduced := func(folder, rule, shape string, values ...string) *Bug {
		return &Bug{
			Folder: folder, Rule: rule, Rules: []string{rule}, Runs: 1, Requests: len(folder), Failed: 9, Replays: 10,
			Shape: strings.Fields(shape), Needs: map[string][]string{"A": values}, Passes: map[string][]string{"A": {"7", "8"}},
		}
	}
	r := newReport()
	var leftOver []string
	for _, bug := range []*Bug{
		{Folder: "whole", Rules: []string{"torn"}, Runs: 1, Choices: Choices{Variables: map[string]string{"A": "1"}, Parts: []string{"zero"}}},
		reduced("long", "lost", "zero", "1"),
		reduced("b", "stale", "zero", "1", "2"),
		reduced("c", "lost", "discard zero", "1"),
		reduced("other shape", "lost", "crashes", "1"),
		reduced("other needs", "lost", "zero", "3"),
		{Folder: "death", Title: "SIGABRT: in f", OwnTitle: true, Runs: 1},
		{Folder: "again", Title: "SIGABRT: in f", OwnTitle: true, Runs: 1, Plan: "another"},
		{Folder: "other death", Title: "SIGABRT: in g", OwnTitle: true, Runs: 1},
	} {
		leftOver = append(leftOver, r.add(bug)...)
	}
	if first := r.Bugs[0]; len(r.Bugs) != 5 || !slices.Equal(leftOver, []string{"whole", "long", "c", "again"}) || first.Runs != 4 || first.NeedsText() != "A=1|2" {
		t.Errorf("%v, without %q", r, leftOver)
	}
	r.markKnown(&Report{Bugs: []*Bug{reduced("old", "lost", "crashes", "1")}})
	if results := r.Results(); !r.Bugs[1].Known || len(slices.DeleteFunc(results, func(r checker.Result) bool { return r.Verdict != checker.Violation })) != 4 {
		t.Error(r)
	}
}

// A value under which nearly everything fails is among the needs of every bug.
func TestABugUnderAnotherValueIsNotHidden(t *testing.T) {
	under := func(seen string, needs ...string) *Bug {
		return &Bug{
			Rules: []string{"lost"}, Requests: 3, Failed: 1, Choices: Choices{Variables: map[string]string{"A": seen}},
			Needs: map[string][]string{"A": needs}, Seen: map[string][]string{"A": {seen}}, Passes: map[string][]string{"A": {"7", "8"}},
		}
	}
	race, gross := under("race", "race", "gross"), under("gross", "gross")
	if race.explains(gross) || same(race, gross) {
		t.Error("a bug was taken for one whose run only happens to fail there too")
	}
	twin := under("twin", "race", "twin")
	if race = under("race", "race", "twin"); !same(race, twin) {
		t.Fatal("two runs that fail under each other's values are one bug")
	}
	if race.absorb(twin); !race.explains(twin) {
		t.Error(race.Seen)
	}
}

func TestAValueThatOnlyStopsOneReducedRunMakesNoSecondBug(t *testing.T) {
	anywhere := &Bug{Rules: []string{"lost"}, Requests: 3}
	narrower := *anywhere
	narrower.Needs, narrower.Passes = map[string][]string{"A": {"1", "2"}}, map[string][]string{"A": {"3"}}
	if !same(anywhere, &narrower) {
		t.Error("two bugs are listed")
	}
	if narrower.Triggers = []string{"A"}; same(anywhere, &narrower) {
		t.Error("a bug that needs A changed is taken for one that does not")
	}
}

func TestAFolderIsNeverTakenFromItsOwner(t *testing.T) {
	for name, content := range map[string]string{
		"index.html": "mine",
		listFile:     `{"bugs": [{"folder": "../bug-001"}]}`,
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		_, _, err := openFolder(dir)
		if now, _ := os.ReadFile(filepath.Join(dir, name)); err == nil || string(now) != content {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestThePageKeepsTextAsText(t *testing.T) {
	const hostile = "<script>\x1b"
	r := newReport()
	r.Bugs = []*Bug{{Title: hostile, Summary: hostile, Plan: hostile, Needs: map[string][]string{hostile: {hostile}}}}
	r.triedOf(hostile).addValue(hostile, hostile, 0)
	var page strings.Builder
	if err := writePage(&page, r); err != nil || strings.Contains(page.String(), "<script") || strings.Contains(page.String()+r.String(), "\x1b") || !strings.Contains(page.String(), "never tried") {
		t.Error(page.String(), err)
	}
}
