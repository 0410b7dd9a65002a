package bundle

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/spec"
	"github.com/stampede/stampede/spec/plan"
)

func put(t *testing.T, files map[string]string) {
	t.Helper()
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

// written gives the files of a run's bundle. It has no steps, so its script is not run.
func written(t *testing.T, b Bundle) map[string]string {
	t.Helper()
	b.Program, b.Finding, b.Result = []byte("int main;"), checker.Finding{Rule: "lost"}, checker.Result{Verdict: checker.Violation}
	dir := t.TempDir()
	if _, err := b.Write(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestTheScriptNeedsStampedeOnlyWhereItMust(t *testing.T) {
	served := spec.Run{Target: "nbd+unix:///?socket=s", Commands: spec.Commands{Server: "serve"}}
	stack := spec.Run{Target: "/dev/md0", Underside: spec.Underside{DiskBytes: []int64{1 << 20}}, Guest: spec.Guest{Setup: "make-array $STAMPEDE_DISKS"}}
	fixedDisks := stack
	fixedDisks.Setup = "make-array /dev/vda"
	for name, c := range map[string]struct {
		Bundle
		want string
	}{
		"a server":                   {Bundle{Run: served}, "./.race 'nbd+unix"},
		"injected errors":            {Bundle{Run: served, NeedsFaults: true}, `"$stampede" replay`},
		"a kernel stack":             {Bundle{Run: stack}, `./.race --check "$@"`},
		"power cuts of a stack":      {Bundle{Run: stack, NeedsStorage: true}, `"$stampede" replay`},
		"names of the guest's disks": {Bundle{Run: fixedDisks}, `"$stampede" replay`},
		"the built-in disk":          {Bundle{Run: spec.Run{Target: spec.TargetMem}}, `"$stampede" replay`},
	} {
		if script := written(t, c.Bundle)["repro.sh"]; !strings.Contains(script, c.want) {
			t.Errorf("%s: want %s in\n%s", name, c.want, script)
		}
	}
}

func TestTheReportersOwnVolumesAreLeftToTheUserToName(t *testing.T) {
	here, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "vm.img")
	t.Chdir(here)
	put(t, map[string]string{elsewhere: "data"})
	for want, r := range map[string]spec.Run{
		`./.race "${1}"`:                        {Target: "/dev/example"},
		`RESET_CMD='wipe '"${1}"' 2>/dev/null'`: {Target: "nbd://localhost", Commands: spec.Commands{Server: "serve", ResetCommand: "wipe /dev/example 2>/dev/null"}},
		`SERVER='serve -k '"$scratch"'/s file='"${1}"`: {
			Target: "nbd+unix:///?socket=" + here + "/s", Commands: spec.Commands{Server: "serve -k " + here + "/s file=" + elsewhere},
		},
		`[ $# -eq 1 ]`: {Target: "nbd://example.invalid/volume"},
	} {
		script := written(t, Bundle{Run: r})["repro.sh"]
		_, work, _ := strings.Cut(script, "mktemp")
		if !strings.Contains(script, want) || slices.ContainsFunc([]string{"/dev/example", here, elsewhere, "example.invalid"}, func(own string) bool { return strings.Contains(work, own) }) {
			t.Errorf("want %s, and nothing of the reporter's, in\n%s", want, script)
		}
	}
}

func TestOnlyScriptsAndThePlansNamedFilesAreCopied(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, map[string]string{
		"serve.py": "code", "key.pem": "private", "plans/notes": "private", "plans/lib.sh": "code",
		"plans/raid.sh": `. "$STAMPEDE_PLAN_DIR/lib.sh"`,
	})
	files := written(t, Bundle{Run: spec.Run{
		Target:   "nbd+unix:///?socket=s",
		Commands: spec.Commands{Server: "python3 serve.py --key=key.pem", ResetCommand: `sh "$STAMPEDE_PLAN_DIR/$STACK.sh"`},
		Plan:     spec.Plan{Name: "plans/p.toml", Dir: "plans", Variables: []spec.Variable{{Name: "STACK", Value: "raid"}}},
	}})
	for _, name := range []string{"files/serve.py", "plan/raid.sh", "plan/lib.sh", "plan/variables.toml"} {
		if files[name] == "" {
			t.Errorf("%s is missing", name)
		}
	}
	for name, content := range files {
		if content == "private" {
			t.Errorf("%s was copied", name)
		}
	}
	if readme := files["README.txt"]; !strings.Contains(readme, "private: key.pem") || !strings.Contains(readme, "commands whole") {
		t.Error(readme)
	}
}

// The others take the first free name of their kind of device.
func TestMostLinuxPlansNeedNoStampede(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, name := range plan.Names() {
		if !strings.HasPrefix(name, "linux/") {
			continue
		}
		p, err := plan.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		var r spec.Run
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		r.Bind(flags, spec.Replay|spec.Unprivileged)
		if err := p.Apply(&r, flags, nil); err != nil {
			t.Fatal(err)
		}
		files := written(t, Bundle{Run: r})
		want := slices.Contains([]string{"linux/iscsi", "linux/loop", "linux/nbd", "linux/nvme-tcp"}, name)
		if strings.Contains(files["repro.sh"], `"$stampede" replay`) != want || files["plan/lib.sh"] == "" || files["plan/md.sh"] != "" && !strings.Contains(name, "raid") {
			t.Errorf("%s has the files %q, and the script\n%s", name, slices.Sorted(maps.Keys(files)), files["repro.sh"])
		}
	}
}
