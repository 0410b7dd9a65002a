package keyed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// publishedVerdicts says whether each history in porcupine's module is linearizable, as its own tests do.
func publishedVerdicts(t *testing.T) map[string]bool {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/anishathalye/porcupine").Output()
	if err != nil {
		t.Fatal(err)
	}
	module := strings.TrimSpace(string(out))
	source, err := os.ReadFile(filepath.Join(module, "porcupine_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	verdicts := map[string]bool{}
	for _, m := range regexp.MustCompile(`checkJepsen\(t, (\d+), (\w+)\)`).FindAllStringSubmatch(string(source), -1) {
		verdicts[filepath.Join(module, "test_data", "jepsen", fmt.Sprintf("etcd_%03s.log", m[1]))] = m[2] == "true"
	}
	for _, m := range regexp.MustCompile(`checkKv\(t, "([\w-]+)", (\w+),`).FindAllStringSubmatch(string(source), -1) {
		verdicts[filepath.Join(module, "test_data", "kv", m[1]+".txt")] = m[2] == "true"
	}
	return verdicts
}

func TestPublishedHistoriesGetTheirVerdicts(t *testing.T) {
	verdicts := publishedVerdicts(t)
	if len(verdicts) != 102+6 {
		t.Fatalf("found %d verdicts", len(verdicts))
	}
	for path, linearizable := range verdicts {
		t.Run(filepath.Base(path), func(t *testing.T) {
			log, err := formats.Open(path, formats.ReadOptions{})
			if err != nil {
				t.Fatal(err)
			}
			r := decide(t, jobFor(t, log))
			if len(r.Reasons) > 0 || linearizable != (len(r.Findings) == 0) {
				t.Fatalf("linearizable is %v, but got %d findings and %q", linearizable, len(r.Findings), r.Reasons)
			}
			for _, f := range r.Findings {
				checkWitness(t, log.Header(), f)
			}
		})
	}
}

// checkWitness holds that porcupine rejects a witness, read back as a log of its own.
func checkWitness(t *testing.T, header formats.Header, f result.Finding) {
	t.Helper()
	t.Log(len(f.Witness), "operations:", f.Summary)
	h, err := gather(t.Context(), formats.NewEventReader(header, formats.Events(f.Witness), true), 0)
	if err != nil || len(h.keys) != 1 || !h.keys[0].Rejected(search.NewBudget(t.Context(), 0, 0)) {
		t.Fatalf("the witness proves nothing (%v)", err)
	}
}
