package keyed

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// jobFor reads log into memory, from where a witness can read it again.
func jobFor(t *testing.T, log formats.Reader) result.Job {
	t.Helper()
	defer log.Close()
	ops, err := formats.Pair(log)
	if err != nil {
		t.Fatal(err)
	}
	reopen := func() (formats.Reader, error) {
		return formats.NewEventReader(log.Header(), formats.Events(ops), true), nil
	}
	first, _ := reopen()
	return result.Job{Log: first, Reopen: reopen, Timeout: 5 * time.Minute, MemoryBytes: 1 << 30, Jobs: 2, OnViolation: func() {}}
}

func open(t *testing.T, r io.Reader, o formats.ReadOptions) formats.Reader {
	t.Helper()
	log, err := formats.NewReader(r, o)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func decide(t *testing.T, job result.Job) result.Result {
	t.Helper()
	r, err := Decide(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// textLog reads entries separated by semicolons. One with no type is both an invocation and its success.
func textLog(t *testing.T, entries string, o formats.ReadOptions) formats.Reader {
	t.Helper()
	var text strings.Builder
	for entry := range strings.SplitSeq(entries, ";") {
		process, rest, _ := strings.Cut(strings.TrimSpace(entry), " ")
		if first, _, _ := strings.Cut(rest, " "); slices.Contains([]string{":invoke", ":ok", ":fail", ":info"}, first) {
			fmt.Fprintln(&text, entry)
		} else {
			fmt.Fprintf(&text, "%s :invoke %s\n%[1]s :ok %[2]s\n", process, rest)
		}
	}
	return open(t, strings.NewReader(text.String()), o)
}

func TestLegalHistoriesPass(t *testing.T) {
	for name, entries := range map[string]string{
		"nil at first":              "0 :read nil; 0 :write 1; 0 :read 1",
		"a race goes either way":    "0 :invoke :write 1; 1 :read nil; 1 :read 1; 0 :ok :write 1",
		"unknown lands late":        "0 :invoke :write 1; 0 :info :write 1; 1 :write 2; 1 :read 2; 1 :read 1",
		"unknown never lands":       "0 :invoke :write 1; 1 :read nil",
		"unknown cas lands":         "0 :write 1; 1 :invoke :cas [1 2]; 0 :read 1; 0 :read 2",
		"failed cas proves nothing": "0 :write 1; 0 :invoke :cas [1 2]; 0 :fail :cas [1 2]; 0 :read 1",
		"one number, two spellings": "0 :write 1N; 0 :read 1.0",
		"a missing key is blank":    `0 :get ""; 0 :get nil; 0 :append "a"; 0 :append "b"; 0 :get "ab"`,
	} {
		if r := decide(t, jobFor(t, textLog(t, entries, formats.ReadOptions{}))); len(r.Findings)+len(r.Reasons) > 0 {
			t.Errorf("%s: %+v %q", name, r.Findings, r.Reasons)
		}
	}
}

func TestViolationsAreExplained(t *testing.T) {
	for _, c := range []struct {
		entries, summary string
		witness          []uint64
	}{
		{"0 :write 5; 0 :write 1; 1 :write 2; 1 :read 2; 2 :read 1; 0 :write 1",
			"Client 2 read 1 after client 1 had finished replacing it with 2.", []uint64{1, 2, 4}},
		{"0 :write 1; 1 :read nil", "Client 1 read nil, the first value, after client 0 had finished writing 1.", []uint64{0, 1}},
		{"0 :write 1; 1 :read 7", "Client 1 read 7, which nobody wrote.", []uint64{1}},
		{"1 :read 7; 0 :write 7", "Client 1 read 7 before anyone had begun to write it.", []uint64{0, 1}},
		{"0 :invoke :write 7; 0 :fail :write 7; 1 :read 7",
			"Client 1 read 7, but client 0 was told that its write of that value (operation 0) had failed.", []uint64{1}},
		{"0 :write 1; 1 :cas [1 2]; 2 :cas [1 3]",
			"Client 2's compare-and-set found 1 after client 1 had finished replacing it with 2.", []uint64{0, 1, 2}},
		{"0 :write 1; 1 :invoke :write 2; 2 :read 2; 3 :read 1",
			"Client 3 read 1, but by then the other operations shown can leave only 2.", []uint64{0, 1, 2, 3}},
		{`0 :append "a"; 0 :append "b"; 0 :append "c"; 1 :get "ac"`,
			`Client 1 read a text without "b", which client 0 had finished appending.`, []uint64{0, 1, 2, 3}},
		{`0 :append "a"; 0 :put "b"; 1 :get "a"`, `Client 1 read "a" after client 0 had finished writing "b".`, []uint64{0, 1, 2}},
		{`0 :append "a"; 0 :append "b"; 1 :get "ba"`,
			`Client 1 read "ba", but by then the other operations shown can leave only "ab".`, []uint64{0, 1, 2}},
		{"0 :write 1; 1 :invoke :cas [1 2]; 2 :invoke :cas [1 3]; 1 :ok :cas [1 2]; 2 :ok :cas [1 3]",
			"Clients 1 and 2 both succeeded with a compare-and-set from 1, but that value was there only once.", []uint64{0, 1, 2}},
	} {
		r := decide(t, jobFor(t, textLog(t, c.entries, formats.ReadOptions{})))
		if len(r.Findings) != 1 {
			t.Fatalf("%s: %d findings", c.entries, len(r.Findings))
		}
		var ids []uint64
		for _, op := range r.Findings[0].Witness {
			ids = append(ids, op.Call.ID)
		}
		if f := r.Findings[0]; f.Summary != c.summary || !slices.Equal(ids, c.witness) || f.Page == nil {
			t.Errorf("%s:\n got %q %v, a page of %d bytes\nwant %q %v", c.entries, f.Summary, ids, len(f.Page), c.summary, c.witness)
		}
	}
}

func TestHistoryWithoutAnObservationProvesNothing(t *testing.T) {
	r := decide(t, jobFor(t, textLog(t, "0 :write 1; 1 :invoke :read nil; 1 :info :read nil", formats.ReadOptions{})))
	if len(r.Findings) > 0 || len(r.Reasons) != 1 {
		t.Fatalf("got %+v", r)
	}
}

func TestAppendsToAListAreRefused(t *testing.T) {
	_, err := Decide(t.Context(), jobFor(t, textLog(t, "0 :append 1; 0 :read [1]", formats.ReadOptions{})))
	if err == nil || !strings.Contains(err.Error(), "only to strings") {
		t.Fatalf("got %v", err)
	}
}

func TestKeysAreDecidedApart(t *testing.T) {
	entries := "0 :write [:a 1]; 0 :write [:b 2]; 0 :write [:c 3]; 1 :read [:a 1]; 1 :read [:c nil]; 1 :read [:b 1]"
	r := decide(t, jobFor(t, textLog(t, entries, formats.ReadOptions{IndependentKeys: true})))
	if len(r.Findings) != 1 {
		t.Fatalf("got %+v", r)
	}
	if f := r.Findings[0]; f.Count != 2 || !strings.HasPrefix(f.Summary, "On key :c, ") || !slices.Contains(f.Notes, "Also not linearizable: key :b.") {
		t.Fatalf("got %d, %q, %q", f.Count, f.Summary, f.Notes)
	}
}

// race has 40 writes of distinct values at once. To reject what follows it, a search would try 2^40 orders.
func race(name string) string {
	var calls, returns strings.Builder
	for i := range 40 {
		fmt.Fprintf(&calls, "%d :invoke :write [%s %[1]d]; %[3]d :invoke :read [%[2]s nil];", i, name, 100+i)
		fmt.Fprintf(&returns, "%d :ok :write [%s %[1]d]; %[3]d :ok :read [%[2]s %[1]d];", i, name, 100+i)
	}
	return calls.String() + returns.String()
}

// hopeless is illegal only as a whole: each of 30 values is read three times in turn, but written twice.
func hopeless(name string) string {
	var text strings.Builder
	for i := range 60 {
		fmt.Fprintf(&text, "%d :invoke :write [%s %d];", i, name, i/2)
	}
	for i := range 90 {
		fmt.Fprintf(&text, "100 :read [%s %d];", name, i%30)
	}
	for i := range 60 {
		fmt.Fprintf(&text, "%d :ok :write [%s %d];", i, name, i/2)
	}
	return text.String()
}

func TestFaultAfterARaceBeyondAnySearchIsFound(t *testing.T) {
	for name, fault := range map[string]string{
		"no source": "0 :write [:k 50]; 0 :write [:k 51]; 0 :read [:k 50]",
		"flicker":   "0 :write [:k 50]; 1 :invoke :write [:k 51]; 0 :read [:k 51]; 0 :read [:k 50]; 1 :ok :write [:k 51]",
	} {
		r := decide(t, jobFor(t, textLog(t, race(":k")+fault, formats.ReadOptions{IndependentKeys: true})))
		if len(r.Findings) != 1 || len(r.Findings[0].Witness) > 4 {
			t.Errorf("%s: %d findings, and %q", name, len(r.Findings), r.Reasons)
		}
	}
}

func TestHopelessKeysAreNamedAndOthersDecided(t *testing.T) {
	entries := hopeless(":x") + hopeless(":y") + hopeless(":z") + "0 :write [:good 1]; 0 :read [:good 1]; 0 :write [:bad 1]; 0 :read [:bad nil]"
	for advice, limit := range map[string]func(*result.Job){
		"raise --timeout": func(job *result.Job) { job.Timeout = time.Second },
		"raise --memory":  func(job *result.Job) { job.MemoryBytes = 2 << 20 },
	} {
		job := jobFor(t, textLog(t, entries, formats.ReadOptions{IndependentKeys: true}))
		limit(&job)
		r := decide(t, job)
		if len(r.Reasons) != 1 || !strings.HasPrefix(r.Reasons[0], "keys :x, :y, :z went undecided") || !strings.HasSuffix(r.Reasons[0], advice) {
			t.Errorf("want %q, got %q", advice, r.Reasons)
		}
		if len(r.Findings) != 1 || len(r.Findings[0].Witness) != 2 || r.Evidence[len(r.Evidence)-1].Count != 1 {
			t.Errorf("%s: findings %d, evidence %+v", advice, len(r.Findings), r.Evidence)
		}
	}
}

func TestLongHistoryIsCutIntoWindows(t *testing.T) {
	var entries strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&entries, "0 :write %d; 1 :read %[1]d;", i%5)
	}
	entries.WriteString("2 :read 0")
	job := jobFor(t, textLog(t, entries.String(), formats.ReadOptions{}))
	// In one piece, the search would need 50 MiB.
	job.MemoryBytes, job.Engine = 8<<20, result.Porcupine
	if r := decide(t, job); len(r.Findings) != 1 || len(r.Findings[0].Witness) != 3 || r.Engine != "porcupine" {
		t.Fatalf("got %d findings by %s, and %q", len(r.Findings), r.Engine, r.Reasons)
	}

	job = jobFor(t, textLog(t, entries.String(), formats.ReadOptions{}))
	job.MemoryBytes = 1 << 20
	if r := decide(t, job); len(r.Findings) > 0 || len(r.Reasons) != 1 || !strings.Contains(r.Reasons[0], "fit in memory") {
		t.Fatalf("with too little memory: %d findings, and %q", len(r.Findings), r.Reasons)
	}
}

// No search could hold a history in which two clients always overlap, since it has no moment to cut at.
func TestLongHistoryWithNoQuietMomentIsDecided(t *testing.T) {
	for engine, values := range map[string]int{"stamp-order": 1 << 30, "frontier": 5} {
		var entries strings.Builder
		entries.WriteString("0 :invoke :write 0;")
		for i := range 10_000 {
			fmt.Fprintf(&entries, "1 :invoke :read nil; 0 :ok :write %d; 0 :invoke :write %d; 1 :ok :read %[1]d;", i%values, (i+1)%values)
		}
		for ending, findings := range map[string]int{"1 :read " + fmt.Sprint(9_999%values): 0, "1 :read " + fmt.Sprint(9_997%values): 1} {
			job := jobFor(t, textLog(t, entries.String()+ending, formats.ReadOptions{}))
			job.MemoryBytes = 8 << 20
			if r := decide(t, job); len(r.Findings) != findings || len(r.Reasons) > 0 || findings > 0 && r.Engine != engine {
				t.Errorf("%s, then %s: %d findings by %s, and %q", engine, ending, len(r.Findings), r.Engine, r.Reasons)
			}
		}
	}
}
