//go:build integration

package integration

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// Old data is called lost or stale according to what the reads before it saw.
const (
	faultOldData    = "lost stale"
	faultNotDurable = "not-durable"
	// A change that came before a snapshot's first read shows as data lost.
	faultSnapshotChanged = "snapshot-changed snapshot-lost"
)

// faultRules gives the rules of which each fault must break at least one.
var faultRules = map[string]string{
	"lost-write":      faultOldData,
	"stale-read":      faultOldData,
	"torn-write":      faultOldData,
	"rmw-race":        faultOldData,
	"rmw-bypass":      faultOldData,
	"alloc-race":      faultOldData,
	"copy-on-read":    faultOldData,
	"dirty-alloc":     "misdirected",
	"offset-wrap":     "misdirected " + faultOldData,
	"split-write":     "misdirected",
	"short-read":      "corrupt",
	"shared-buffer":   "misdirected " + faultOldData,
	"stray-byte":      "corrupt",
	"zero-spill":      faultOldData,
	"zero-short":      faultOldData,
	"zero-stale":      faultOldData,
	"discard-spill":   faultOldData,
	"unmap-race":      "misdirected " + faultOldData,
	"fill-race":       faultOldData,
	"late-retry":      "unstable " + faultOldData,
	"replica-lag":     "unstable " + faultOldData,
	"mirror-order":    "unstable",
	"expiry-loss":     "unstable " + faultOldData,
	"idle-free":       faultOldData,
	"flush-ignored":   faultNotDurable,
	"flush-early":     faultNotDurable,
	"fua-ignored":     faultNotDurable,
	"dirty-race":      faultNotDurable,
	"map-before-data": "misdirected " + faultNotDurable,
	"stale-replay":    faultNotDurable,

	"mirror-start":    faultOldData,
	"mirror-redirty":  faultOldData,
	"mirror-switch":   faultOldData,
	"mirror-zero":     faultOldData,
	"mirror-straddle": faultOldData,

	"snapshot-lag":       "snapshot-lost",
	"snapshot-skew":      "snapshot-torn",
	"snapshot-unmap":     faultSnapshotChanged,
	"snapshot-copy-race": faultSnapshotChanged,
	"snapshot-chain":     faultSnapshotChanged,

	"fetch-short":  "wrong-base",
	"fetch-ready":  "wrong-base",
	"fetch-mixup":  "wrong-base " + faultOldData,
	"fetch-ahead":  faultOldData,
	"zero-uncover": faultOldData,

	"collect-live":  "unreadable",
	"checksum-race": "unreadable",

	"dedup-overwrite":  "misdirected " + faultOldData,
	"dedup-free":       faultOldData,
	"dedup-count":      faultOldData,
	"dedup-index":      "misdirected " + faultOldData,
	"compress-overrun": "misdirected " + faultOldData,
	"compress-barely":  "corrupt torn",
	"fill-tail":        faultOldData,
	"fill-byte":        faultOldData,
	"fill-word":        "corrupt",

	"grow-wrap":    "misdirected",
	"grow-clear":   faultOldData,
	"full-ignored": faultOldData,
	"full-reuse":   "misdirected",
}

func TestEveryFaultFiresAndIsCaught(t *testing.T) {
	base := faultBase(t)
	for line := range strings.Lines(recorder.FaultHelp()) {
		name := strings.Fields(line)[0]
		t.Run(name, func(t *testing.T) {
			// A run stops at its first violation, so this length only has to outlast a busy machine.
			flags, exit := []string{"--fault", name, "--duration", "40s"}, exitViolation
			switch {
			case name == "write-error":
				flags, exit = []string{"--fault", name, "--ops", "5000"}, exitPass
			case name == "idle-free":
				flags = []string{"--fault", name + ":idle=200ms", "--ops", "2000", "--idle", "300ms"}
			case strings.Contains(faultRules[name], faultNotDurable):
				flags = append(flags, "--crashes", "400")
			case strings.Contains(line, "needs --migrate"):
				flags = append(flags, "--migrate", "--size", "64MiB")
			case strings.Contains(line, "needs --snapshots"):
				flags = append(flags, "--snapshots", "400", "--size", "64MiB")
			case strings.Contains(line, "needs --base"):
				flags = append(flags, "--base", base)
			case faultRules[name] == "unreadable":
				// This shows only once the run is over.
				flags = []string{"--fault", name + ":rate=1,window=1ms", "--ops", "2000", "--size", "64MiB"}
			}
			dir := t.TempDir()
			log := filepath.Join(dir, "log.arrows.zst")
			r := runWith(t, dir, flags, "--target", "mem", "--workload", "mixed", "--contract", "regular", "-o", log).want(t, exit)
			wanted := func(rule string) bool { return slices.Contains(strings.Fields(faultRules[name]), rule) }
			if exit == exitViolation && !slices.ContainsFunc(r.report(t).rules(), wanted) {
				t.Errorf("want one of the rules %q:\n%s", faultRules[name], r)
			}
			if !faultFired(t, log) {
				t.Error("the log does not say that the fault fired")
			}
		})
	}
}

// faultBase returns an image of 64 MiB in which no two sectors are alike.
func faultBase(t *testing.T) string {
	t.Helper()
	path, data := filepath.Join(t.TempDir(), "base.img"), make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheCorrectDiskPassesEveryActionAtOnce(t *testing.T) {
	flags := []string{"--base", faultBase(t), "--migrate", "--snapshots", "10", "--crashes", "10", "--ops", "20000"}
	dir := t.TempDir()
	runWith(t, dir, flags, "--target", "mem", "-o", filepath.Join(dir, "log.arrows.zst")).want(t, exitPass)
}

func TestTheDeepestQueuePasses(t *testing.T) {
	flags := []string{"--workload", "mixed", "--workers", "1024", "--ops", "20000", "--size", "64MiB", "--target", "mem"}
	// At this depth, the search for an order of repeated data may pass its limits.
	runWith(t, t.TempDir(), flags, "--contract", "linearizable", "--skip", "duplicates").want(t, exitPass)
	runWith(t, t.TempDir(), flags, "--contract", "regular").want(t, exitPass)
}

var faultFiredNote = regexp.MustCompile(`^the fault fired [1-9]`)

func faultFired(t *testing.T, path string) bool {
	t.Helper()
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for events, err := log.Next(); err == nil; events, err = log.Next() {
		for _, e := range events {
			if e.Phase == formats.Note && faultFiredNote.MatchString(e.Detail.Text) {
				return true
			}
		}
	}
	return false
}
