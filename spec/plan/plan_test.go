package plan

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/stampede/stampede/spec"
)

const sample = `# A sample.
target = "d.img"
overwrite = true
needs = ["go"]
duration = "2s"
server = '''
serve a
serve b'''
crash-cmd = "off"
snapshot-cmd = "snap"

[vary]
CLUSTER = ["64k", "4k"]
crashes = [3, 0]
snapshots = [2, 0]
during = [["a", "b"], ""]
`

func flagsOf(r *spec.Run, use spec.Use) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	r.Bind(flags, use|spec.Unprivileged)
	return flags
}

// apply takes NAME=VALUE for --set, and any other argument for a flag.
func apply(t *testing.T, content string, args ...string) (r spec.Run, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.toml")
	flags := flagsOf(&r, spec.Record)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil || flags.Parse(args) != nil {
		t.Fatal(err, args)
	}
	p, err := Load(path)
	if err == nil {
		err = p.Check(flagsOf(new(spec.Run), spec.Record))
	}
	if err == nil {
		err = errors.Join(p.CheckNeeds(), p.Apply(&r, flags, flags.Args()))
	}
	r.Plan.Name, r.Plan.Dir = "p", "dir"
	return r, err
}

func TestAFlagWinsAndTheLineNamesThePlan(t *testing.T) {
	r, err := apply(t, sample, "--ops=9", "--crashes=0", "cluster=2M", "snapshots=0", "during=")
	const want = "--plan p --set CLUSTER=2M --set snapshots=0 --set during= --ops 9 --crashes=0"
	if got := strings.Join(r.Args(spec.Record), " "); err != nil || got != want {
		t.Errorf("%s, %v", got, err)
	}
	if _, err := r.Resolve(spec.Record); err != nil || r.Acts() || r.SnapshotCommand != "" || !slices.Contains(r.Environment(), "CLUSTER=2M") {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestAPlanReadsAsPeopleSaveIt(t *testing.T) {
	want, err := apply(t, sample)
	if err != nil || want.Server != "serve a\nserve b" || want.Crashes != 3 || !slices.Equal(want.During, []string{"a", "b"}) {
		t.Fatalf("%+v, %v", want, err)
	}
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, saved := range []string{"\ufeff" + windows, wide, strings.NewReplacer("target", "Target", "[vary]", "[Vary]", "crashes", "Crashes").Replace(sample)} {
		if got, err := apply(t, saved); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", saved, got, err)
		}
	}
}

func TestAMistakeGetsItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"\nreset_cmd = 'x'":                    `line 2: "reset_cmd": there is no such key (the nearest is "reset-cmd")`,
		"[vary]\n\ncrashs = [1]":               `line 3: "crashs": there is no such key (the nearest is "crashes")`,
		"[vary]\nops = [1, 'many']":            `line 2: "ops": give a whole number`,
		"[vary]\nserver = 'x'":                 `line 2: "server": under [vary] it takes a list`,
		"ops = 1\n[vary]\nops = [2]":           `line 3: "ops": line 1 gives it too`,
		"crashes = [0, 10]":                    `line 1: "crashes": it takes one value`,
		"duration = 1.5":                       `line 1: "duration": it takes a text`,
		"\n\n[varry]\nA = [1]":                 `line 3: "varry": it takes a text`,
		"vary = 3":                             `line 1: vary is a table`,
		"ops = 1\ntarget = d.img":              `line 2: `,
		"[vary]\nA-B = [1]":                    `line 2: "A-B": an environment variable's name`,
		"needs = ['go', 'no-such-program']":    `not on PATH: no-such-program`,
		strings.Repeat("# long\n", maxBytes/4): `over the limit`,
	} {
		if _, err := apply(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %s", content, err, want)
		}
	}
	if _, err := apply(t, sample, "CLUSTR=1"); err == nil || !strings.Contains(err.Error(), `the nearest is "CLUSTER"`) {
		t.Error(err)
	}
}

func TestAPlanConsentsOnlyForItsOwnTarget(t *testing.T) {
	const varied = "overwrite = true\n[vary]\ntarget = ['a.img', 'b.img']"
	for _, c := range []struct {
		plan, arg string
		want      bool
	}{
		{sample, "--seed=1", true}, {sample, "--target=other.img", false}, {sample, "--also=other.img", false}, {sample, "--via=sudo", false},
		{sample + "vm = [true]", "--vm=false", false}, {varied, "target=b.img", true}, {varied, "target=other.img", false},
	} {
		if r, err := apply(t, c.plan, c.arg); err != nil || r.Overwrite != c.want {
			t.Errorf("%s: %v, %v", c.arg, r.Overwrite, err)
		}
	}
}

func TestALogShowsOnlyTheCommandsThatAShippedPlanLists(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	p, err := Load("linux/ext4")
	if err != nil {
		t.Fatal(err)
	}
	for set, want := range map[string]string{"during=act trim": "during=act trim", "during=act kumquat": "during=act ..."} {
		var r spec.Run
		if err := p.Apply(&r, flagsOf(&r, spec.Record), []string{set}); err != nil {
			t.Fatal(err)
		}
		if line := r.Shared().CommandLine(spec.Record); !slices.Contains(line, want) {
			t.Errorf("%q", line)
		}
	}
}

func TestEveryValueOfEveryShippedPlanMakesARun(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, name := range Names() {
		p, err := Load(name)
		if err != nil || p.Summary == "" {
			t.Fatal(name, "needs a comment on its first line:", err)
		}
		use, sets := spec.Record, [][]string{nil}
		if p.SQL() {
			use = spec.RecordSQL
		}
		for _, v := range p.Vary {
			for _, value := range v.Values {
				sets = append(sets, []string{v.Name + "=" + value.String()})
			}
		}
		for _, set := range sets {
			var r spec.Run
			if err = p.Check(flagsOf(new(spec.Run), use)); err == nil {
				err = p.Apply(&r, flagsOf(&r, use), set)
			}
			if err == nil {
				_, err = r.Resolve(use)
			}
			if err != nil {
				t.Errorf("%s %s: %v", name, set, err)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, content string) {
		var p Plan
		if p.read(strings.NewReader(content)) == nil && slices.ContainsFunc(slices.Concat(p.Fixed, p.Vary), func(v Variable) bool { return len(v.Values) == 0 }) {
			t.Errorf("a key without a value: %+v", p)
		}
	})
}
