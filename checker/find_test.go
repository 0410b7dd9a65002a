package checker_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stampede/stampede/checker"
)

func TestOnlyTheHistoryOfAJepsenRunIsALog(t *testing.T) {
	want := []string{"mine/history.edn", "mine/other.edn", "store/a/1/history.edn", "store/a/1/ours.arrows.zst", "store/a/2/history.txt"}
	beside := []string{
		"store/a/1/history.txt", "store/a/1/results.edn", "store/a/1/n1/db.log", "store/a/1/independent/7/history.edn", "store/a/2/jepsen.log",
	}
	files, dir := fstest.MapFS{}, t.TempDir()
	for _, name := range slices.Concat(want, beside) {
		files[name] = &fstest.MapFile{}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	if got, err := checker.FindLogs(dir); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, error %v", got, err)
	}
	if got, err := checker.FindLogs(dir + "/store/a/2"); err != nil || !slices.Equal(got, []string{"history.txt"}) {
		t.Errorf("in the run's own folder: %q, error %v", got, err)
	}
}

func TestIgnoredKeysAreNamedWhateverTheVerdict(t *testing.T) {
	for value, want := range map[string]checker.Verdict{"1": checker.Pass, "2": checker.Violation} {
		text := `{"op":"write","value":1,"block":0,"count":1,"outcome":"ok","call":1,"return":2,"host":"a"}` + "\n" + `{"op":"read","value":` + value + `,"call":3,"return":4}`
		r := checker.CheckStream(t.Context(), "text", strings.NewReader(text), checker.Options{})
		if r.Verdict != want || !slices.Contains(r.Notes, `these keys were ignored: "host"`) {
			t.Errorf("got %s with the notes %q", r.Verdict, r.Notes)
		}
	}
}
