package checkertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker"
)

const corruptRead = `{"client":0,"op":"write","value":1,"call":1,"return":2}
{"client":0,"op":"read","value":99999999,"call":3,"return":4}
`

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFixtureFailsUnlessItGetsItsVerdictAndRules(t *testing.T) {
	dir := t.TempDir()
	log := write(t, filepath.Join(dir, "a.jsonl"), corruptRead)
	if err := verify(t.Context(), log); err == nil || !strings.Contains(err.Error(), "no expected verdict") {
		t.Errorf("without expectations: %v", err)
	}
	for expected, problem := range map[string]string{
		"\ufeff{\"verdict\":\"violation\",\r\n\"rules\":[\"corrupt\"]}": "<nil>",
		`{"verdict":"pass"}`:                       "want pass",
		`{"verdict":"violation","rules":["torn"]}`: `rules ["torn"]`,
		`{"verdict":"violation","rule":"corrupt"}`: `unknown field "rule"`,
	} {
		write(t, filepath.Join(dir, "a.expected.json"), expected)
		if err := verify(t.Context(), log); !strings.Contains(fmt.Sprint(err), problem) {
			t.Errorf("%s: got %v, want %s", expected, err, problem)
		}
	}
}

func TestALongLogIsKeptOnceAsItsWitness(t *testing.T) {
	var long strings.Builder
	long.WriteString(corruptRead)
	for i := 10; long.Len() <= 1<<20; i += 2 {
		fmt.Fprintf(&long, `{"client":1,"op":"write","block":%d,"value":%[1]d,"call":%[1]d,"return":%d}%200s`+"\n", i, i+1, "")
	}
	log, dir := write(t, filepath.Join(t.TempDir(), "long.jsonl"), long.String()), t.TempDir()
	r := checker.Check(t.Context(), log, checker.Options{})
	for range 2 {
		kept, err := checker.Keep(t.Context(), dir, log, r, checker.Options{})
		if err != nil || len(kept) != 2 || filepath.Dir(kept[1]) != filepath.Join(dir, "runs") {
			t.Fatalf("kept %q: %v", kept, err)
		}
		if witness := checker.Check(t.Context(), kept[0], checker.Options{}); witness.Verdict != checker.Violation || witness.Ops > 6 {
			t.Errorf("the kept log has %d operations and the verdict %s", witness.Ops, witness.Verdict)
		}
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 3 {
		t.Errorf("want a witness, its verdict and the folder of whole runs, got %v: %v", files, err)
	}
	Dir(t, dir)
}

func TestAKeptHistoryOpensThoughItsKeysAreRefusedToday(t *testing.T) {
	dir := t.TempDir()
	log := filepath.Join(dir, "old.jsonl")
	const history = `{"op":"write","value":1,"call":1,"return":2,"host":"a"}` + "\n" + `{"op":"read","value":1,"call":3,"return":4}`
	if err := os.WriteFile(log, []byte(history), 0o666); err != nil {
		t.Fatal(err)
	}
	if r := checker.Check(t.Context(), log, checker.Options{}); r.Verdict != checker.Invalid {
		t.Errorf("before it was kept: %s", r.Verdict)
	}
	if err := os.WriteFile(filepath.Join(dir, "old.expected.json"), []byte(`{"verdict":"pass"}`), 0o666); err != nil {
		t.Fatal(err)
	}
	Dir(t, dir)
}
