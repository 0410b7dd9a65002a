package checker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

func with(h formats.Header, features ...formats.Feature) formats.Header {
	h.Features = features
	return h
}

var (
	cachedDisk = formats.Header{Device: formats.Device{WriteCache: true}}
	usedDisk   = formats.Header{RunID: "r", Device: formats.Device{Used: true, BlockBytes: 512, SectorBytes: 512}}
)

func TestRulesOfActionsAndPaths(t *testing.T) {
	t.Parallel()
	acting, mapped := with(cachedDisk, formats.FeatureActions), with(cachedDisk, formats.FeatureExtents)
	paths := with(cachedDisk, formats.FeaturePaths)
	paths.Paths, paths.Crashes = []string{"a", "b"}, 1
	const durable = "write 9 @9 fua; "
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"a command keeps a write", acting, "c command; write 1; c ok; read 1", "pass", "pass"},
		{"a command loses a write", acting, "write 1; c command; write 2; c ok; read 1", "lost", "lost"},
		{"a restart loses what was never flushed", acting, "write 1; restart fenced; read 0", "lost", "lost"},
		{"a restart fences a write", acting, "w write 1; w unknown; restart fenced; write 2; read 1", "lost", "lost"},
		{"a command fences none", acting, "write 3 @1; w write 1; w unknown; command; write 2; read 1; read 3 @1", "pass", "pass"},
		{"a write to the new server is not fenced", acting, "write 3 @1; c restart; reopen; w write 1; w unknown; c ok fenced; write 2; read 1; read 3 @1", "pass", "pass"},
		{"nothing is judged after a failed action", acting, "write 1; read 1; c restart; c unknown; read 0", "inconclusive", "inconclusive"},
		{"nothing is read after a command", acting, "write 1; read 1; command", "inconclusive", "inconclusive"},

		{"a write does not show on another path", paths, "write 1 /0; read 0 /1", "lost", "lost"},
		{"a flush covers its own path", paths, "write 1 /1; flush /1; " + reboot + "read 0", "not-durable", "not-durable"},
		{"a flush covers no other path", paths, durable + "write 1 /1; flush /0; " + reboot + "read 0; read 9 @9", "pass", "pass"},
		{"a flush covers no earlier connection", paths, durable + "write 1; reopen; flush; " + reboot + "read 0; read 9 @9", "pass", "pass"},
		{"a flush during a reopening", paths, durable + "o reopen; write 1; flush; o ok; " + reboot + "read 0; read 9 @9", "pass", "pass"},
		{"a flush before a reopening", paths, "write 1; flush; reopen; flush; " + reboot + "read 0", "not-durable", "not-durable"},
		{"a flush after a reopening", paths, "reopen; write 1; flush; " + reboot + "read 0", "not-durable", "not-durable"},

		{"the map calls data zeros", mapped, "write 1; extents 0", "lost", "lost"},
		{"the map need not know of zeros", mapped, "write 1; read 1; zero; extents unstated", "pass", "pass"},
		{"the map is no read-back", mapped, "zero; extents 0", "inconclusive", "inconclusive"},
	})
}

func TestRulesOfSnapshots(t *testing.T) {
	t.Parallel()
	flushed := with(cachedDisk, formats.FeatureActions, formats.FeatureSnapshots)
	acknowledged, used, based := flushed, with(usedDisk, flushed.Features...), with(usedDisk, formats.FeatureActions, formats.FeatureSnapshots, formats.FeatureBase)
	acknowledged.SnapshotHolds = formats.HoldsAcknowledged
	crashing := flushed
	crashing.Crashes = 1
	const held, seen = "write 9 @9 fua; ", "; read 9 @9 #1; read 9 @9"
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"a snapshot holds a flushed write", flushed, "write 1; flush; snapshot #1; write 2; read 1 #1; read 2", "pass", "pass"},
		{"it lacks one", flushed, "write 1; flush; snapshot #1; read 0 #1", "snapshot-lost", "snapshot-lost"},
		{"it may lack an unflushed one", flushed, held + "write 1; snapshot #1; read 0 #1" + seen, "pass", "pass"},
		{"unless it promises more", acknowledged, "write 1; snapshot #1; read 0 #1", "snapshot-lost", "snapshot-lost"},
		{"it is of no one moment", acknowledged, "s snapshot #1; write 1; write 2 @1; s ok; read 0 #1; read 2 @1 #1", "snapshot-torn", "snapshot-torn"},
		{"it is of a moment between two writes", acknowledged, "s snapshot #1; write 1; write 2 @1; s ok; read 1 #1; read 0 @1 #1; read 1", "pass", "pass"},
		{"its zeros may be first content", used, held + "s snapshot #1; write 2 @1; z zero; s ok; read 0 #1; read junk @1 #1; z ok" + seen, "pass", "pass"},
		{"it is read too early", flushed, held + "s snapshot #1; read 0 @9 #1; s ok" + seen, "pass", "pass"},
		{"it holds a later write", flushed, "snapshot #1; write 1; read 1 #1", "snapshot-changed", "snapshot-changed"},
		{"two reads of it differ", flushed, "write 1; snapshot #1; read 1 #1; read 0 #1", "snapshot-changed", "snapshot-changed"},
		{"its first content changes", used, "snapshot #1; read junk #1; read junk2 #1", "snapshot-changed", "snapshot-changed"},
		{"it has first content in place of a write", used, "write 1; snapshot #1; read junk #1", "snapshot-lost", "snapshot-lost"},
		{"it has another base", based, "snapshot #1; read junk #1", "wrong-base", "wrong-base"},
		{"it has zeros in place of the base", based, "snapshot #1; read 0 #1", "wrong-base", "wrong-base"},
		{"it has stray bytes", flushed, "write 1 fua; snapshot #1; read 1+stray #1", "corrupt", "corrupt"},
		{"it has half a write in a sector", flushed, held + "write 1; snapshot #1; read 0+1 #1" + seen, "torn", "pass"},
		{"it has another address's data", flushed, "write 1 @1; snapshot #1; read moved1 #1", "misdirected", "misdirected"},
		{"a discard leaves anything in it", flushed, held + "write 1 fua; discard; snapshot #1; read junk #1; read 0 #1" + seen, "pass", "pass"},
		{"it need not outlast a crash", crashing, held + "snapshot #1" + seen + "; " + reboot + "read 0 @9 #1; read 9 @9", "pass", "pass"},
		{"it is never read", flushed, "write 1 fua; snapshot #1; read 1", "inconclusive", "inconclusive"},
	})
}

// A block learns of flushes, restarts and crashes only at its next request, so several may be due at once.
func TestRulesWhereEventsCombine(t *testing.T) {
	t.Parallel()
	acting := with(cachedDisk, formats.FeatureActions)
	acting.Crashes = 1
	snapshots := with(cachedDisk, formats.FeatureActions, formats.FeatureSnapshots, formats.FeaturePaths)
	snapshots.Paths = []string{"a", "b"}
	acknowledged := with(acting, formats.FeatureActions, formats.FeatureSnapshots)
	acknowledged.SnapshotHolds = formats.HoldsAcknowledged
	usedAcknowledged := acknowledged
	usedAcknowledged.RunID, usedAcknowledged.Device.Used = "r", true
	sectors := usedDisk
	sectors.Device.BlockBytes = 4096
	crashingSectors := sectors
	crashingSectors.Crashes, crashingSectors.Device.WriteCache = 1, true
	const durable, seen = "write 9 @9 fua; ", "; read 9 @9"
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"a restart's fence outlasts a crash", acting, "w write 1; w unknown; restart fenced; crash; recover; write 2; read 1", "lost", "lost"},
		{"a server that fails by itself loses its cache", with(cachedDisk, formats.FeatureStorage), "write 1 fua; write 2; " + reboot + "read 1", "pass", "pass"},
		{"a recovery from before the last crash ends no outage", acting, "write 1 fua; crash; v recover; crash; v ok; write 2 fua; recover; read 1", "pass", "pass"},
		{"nor does one that fails", acting, "write 1 fua; crash; v recover; v fail; write 2 fua; recover; read 1", "pass", "pass"},
		{"a recovery without a crash excuses nothing", acting, "write 1 fua; write 2; recover; read 1", "lost", "lost"},
		{"a crash that ends after the recovery fences nothing", acting, durable + "w write 1; w unknown; c crash; recover; c ok fenced; write 2; read 1" + seen, "pass", "pass"},
		{"nor does one that may have failed", acting, durable + "w write 1; w unknown; c crash; c unknown fenced; recover; write 2; read 1" + seen, "pass", "pass"},
		{"reads go back in a log that ends in an outage", acting, "write 1 fua; w write 2; read 2; read 1; w ok; crash; write 3; read 1", "stale", "inconclusive"},
		{"and in one that ends in a write", cachedDisk, "w write 1; zero; x write 2; read 2; read 0", "stale", "pass"},
		{"a restart leaves a block at rest", acting, "a write 1; b write 2; a ok; b ok; read 1; r read; restart fenced; r ok 2", "unstable", "unstable"},
		{"a failed write that a crash fenced is settled", acting, "w write 1; w unknown replied; read 1; write 2; " + reboot + "read 2; x write 3; read 1; x ok", "unstable", "unstable"},
		{"the first of two flushes counts", snapshots, "write 1; f flush; write 2; f ok; s snapshot #1; flush; s ok; read 0 #1", "snapshot-lost", "snapshot-lost"},
		{"the first of two paths' flushes counts", snapshots, "write 1 /0; write 2 /1; flush /1; s snapshot #1; flush /0; s ok; read 0 #1", "snapshot-lost", "snapshot-lost"},
		{"a snapshot holds what a crash brought back", acknowledged, durable + "write 1 fua; write 2; " + reboot + "snapshot #1; read 1 #1; read 9 @9 #1" + seen, "pass", "pass"},
		{"or a discard", acknowledged, durable + "discard; write 2; " + reboot + "snapshot #1; read junk #1; read 9 @9 #1" + seen, "pass", "pass"},
		{"but not what a read has ruled out", acknowledged, "write 1 fua; write 2; " + reboot + "read 2; snapshot #1; read 1 #1", "snapshot-lost", "snapshot-lost"},
		{"a failed write that no crash fenced settles nothing", acting, durable + "w write 1; w unknown replied; read 1; write 2; crash; recover; read 2; read 1" + seen, "pass", "pass"},
		{"a write that may land again settles nothing", acting, durable + "zero; flush; w write 0; w unknown; write 2; crash; recover; read 0; read 2" + seen, "pass", "pass"},
		{"nor do zeros that are being written", acting, durable + "write 2; " + reboot + "z zero; read 0; read 2; z ok" + seen, "pass", "pass"},
		{"a snapshot holds first content that a crash brought back", usedAcknowledged, durable + "write 2; " + reboot + "snapshot #1; read junk #1; read 9 @9 #1" + seen, "pass", "pass"},
		{"a read rules out first content", usedAcknowledged, "write 2; " + reboot + "read 2; snapshot #1; read junk #1", "snapshot-lost", "snapshot-lost"},
		{"a snapshot lacks a discard that a durable write followed", acknowledged, "discard; write 2 fua; " + reboot + "snapshot #1; read 0 #1", "snapshot-lost", "snapshot-lost"},
		{"a snapshot has a write from before a durable one", acknowledged, "r read; write 1; write 2 fua; " + reboot + "snapshot #1; read 1 #1; r fail", "snapshot-lost", "snapshot-lost"},
		{"zeros tear without a crash", sectors, durable + "z zero; read 0+junk; z ok" + seen, "torn", "pass"},
		{"zeros beside a survivor may have survived too", crashingSectors, durable + "zero; flush; write 1; " + reboot + "z zero; read 1+0; z ok" + seen, "pass", "pass"},
	})
}

// Neighbours with the same history share one state. Each pair here differs in one thing when a request to both ends.
func TestRulesTellNeighboursApart(t *testing.T) {
	t.Parallel()
	crashing, snapshots := cachedDisk, with(cachedDisk, formats.FeatureActions, formats.FeatureSnapshots)
	crashing.Crashes = 1
	const both, seen = "read 1 @1100-1101; ", "; read 9 @9"
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"their writes", cachedDisk, "a write 2 @1100; a unknown; b write 3 @1101; b unknown; write 1 @1100-1101; " + both + "read 3 @1101", "pass", "pass"},
		{"what a flush covers", crashing, "write 1 @1100-1101 fua; zero @1100; f flush; zero @1100-1101; f ok; " + reboot + "read 1 @1101", "pass", "pass"},
		{"their failed reads", cachedDisk, "write 9 @9; write 1 @1100-1101" + strings.Repeat("; r read @1101 retry; r fail"+seen+seen, 30) + "; r read @1100-1101; r fail", "unreadable", "unreadable"},
		{"what a snapshot showed", snapshots, "write 9 @9 fua; write 1 @1100-1101; snapshot #1; read 0 @1101 #1; " + both + "read 1 @1100 #1; " + both + "read 0 @1101 #1; read 9 @9 #1", "pass", "pass"},
		{"a third block inherits nothing from a merge", cachedDisk, "write 1 @1100-1101; read 1 @1100; " + both + "read 1 @1103", "misdirected", "misdirected"},
	})
}

// A slow read keeps every write since its call a candidate, so the block's table of them grows and shrinks.
func TestRulesHoldForHundredsOfCandidates(t *testing.T) {
	t.Parallel()
	slowReads := map[int]string{1: "r read; ", 100: "r ok 50; ", 240: "q read; ", 300: "q ok 250; "}
	var writes strings.Builder
	for n := 1; n <= 600; n++ {
		fmt.Fprintf(&writes, "%swrite %d; read %[2]d; ", slowReads[n], n)
	}
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"each is read back", cachedDisk, writes.String() + "read 600", "pass", "pass"},
		{"an old one comes back", cachedDisk, writes.String() + "read 250", "stale", "stale"},
	})
}

func TestRulesOfWhatAReadProves(t *testing.T) {
	t.Parallel()
	crashing, acting, typed := cachedDisk, with(usedDisk, formats.FeatureActions), usedDisk
	crashing.Crashes, typed.RunID = 1, ""
	recordedCrashing := usedDisk
	recordedCrashing.Crashes = 1
	const other, failedZeros = "write 9 @9; read 9 @9; ", "y zero; y unknown replied; "
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"zeros may be first content", usedDisk, other + "zero @1; " + failedZeros + "read 0; write 2; read 0", "pass", "pass"},
		{"or those of another write in flight", usedDisk, other + "write 1; " + failedZeros + "z zero; read 0; z ok; write 2; read 0", "pass", "pass"},
		{"or those of an earlier one", usedDisk, other + "zero; " + failedZeros + "read 0; write 2; read 0", "pass", "pass"},
		{"a write that was read before it failed cannot land again", cachedDisk, "w write 1; read 1; w unknown replied; write 2; read 2; read 1", "stale", "stale"},
		{"nor, if writes are atomic, one that timed out", cachedDisk, "w write 1; read 1; w unknown; write 2; read 1", "lost", "pass"},
		{"stray bytes beside every candidate", cachedDisk, "w write 1; read 0+1+stray; w ok", "corrupt", "corrupt"},
		{"and beside first content that is no zeros", typed, "read 5; w write 1; read 5+1+stray; w ok", "corrupt", "corrupt"},
		{"half a write is a write read back", usedDisk, "zero; w write 1; read 1+0; w ok", "torn", "pass"},
		{"zeros alone test no command", acting, other + "zero; command; read 0", "inconclusive", "inconclusive"},
		{"nor does a write that is still in flight", acting, other + "w write 1; command; read 1; w ok", "inconclusive", "inconclusive"},
		{"nor a crash", recordedCrashing, other + "zero; " + reboot + "read 0", "inconclusive", "inconclusive"},
		{"the target never comes back", recordedCrashing, other + reboot + "read 9 @9; crash", "inconclusive", "inconclusive"},
		{"a survivor is fixed once the old requests are over", crashing, "write 1 fua; write 2; r read; " + reboot + "q read; r fail; read 2; w write 3; read 1; w ok; q ok 3", "unstable", "unstable"},
	})
}

func TestRulesOfABaseAndOfUnreadableData(t *testing.T) {
	t.Parallel()
	based, crashing := with(usedDisk, formats.FeatureBase), usedDisk
	crashing.Crashes, crashing.Device.WriteCache = 1, true
	const other = "write 9 @9 fua; read 9 @9; "
	retries := func(n int, between string) string { return strings.Repeat("; r read retry; r fail"+between, n) }
	never := retries(30, "; read 9 @9; read 9 @9")
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"the base is read", based, "read base; read base0 @1; write 1; read 1", "pass", "pass"},
		{"another chunk is read", based, "read junk", "wrong-base", "wrong-base"},
		{"zeros are read in its place", based, "read 0", "wrong-base", "wrong-base"},
		{"and beside a racing write", based, "w write 1; read 0; w ok", "wrong-base", "wrong-base"},
		{"a racing write leaves part of it", based, "w write 1; read 1+junk; w ok; read 1", "torn", "pass"},
		{"the base comes back", based, "write 1; read base", "lost", "lost"},
		{"zeros uncover it", based, "zero; read base", "lost", "lost"},
		{"its zeros stand for a write of zeros", based, "write 1; read 1; zero; read base0", "pass", "pass"},
		{"a discard excuses it", based, other + "discard; read junk", "pass", "pass"},

		{"data never reads", usedDisk, other + "write 1" + never, "unreadable", "unreadable"},
		{"it reads in the end", usedDisk, other + "write 1" + never + "; read 1", "pass", "pass"},
		{"only a later write reads", usedDisk, other + "write 1" + never + "; write 2; read 2", "unreadable", "unreadable"},
		{"its failures are no retries", usedDisk, other + "write 1" + strings.ReplaceAll(never, " retry", ""), "pass", "pass"},
		{"its retries are never answered", usedDisk, other + "write 1" + strings.ReplaceAll(never, "fail", "unknown"), "pass", "pass"},
		{"one of its retries raced a write", usedDisk, other + "write 1; q read retry; write 2; q fail; read 9 @9; read 9 @9" + retries(29, "; read 9 @9; read 9 @9"), "inconclusive", "inconclusive"},
		{"one was in an outage", crashing, other + "write 1 fua; crash; q read retry; q fail; recover; read 9 @9" + retries(29, "; read 9 @9; read 9 @9"), "inconclusive", "inconclusive"},
		{"it reads in the end, as two racing writes left it", usedDisk, other + "a write 1; b write 2; a ok; b ok" + never + "; read 1+2", "torn", "pass"},
		{"it reads only once it is discarded", usedDisk, other + "write 1" + never + "; discard; read junk", "unreadable", "unreadable"},
		{"only the map answers", with(usedDisk, formats.FeatureExtents), other + "write 1; zero" + never + "; extents 0", "unreadable", "unreadable"},
		{"it failed too few times", usedDisk, other + "write 1" + retries(29, "; read 9 @9; read 9 @9"), "inconclusive", "inconclusive"},
		{"nothing else read meanwhile", usedDisk, other + "write 1" + retries(30, "") + strings.Repeat("; read 9 @9", 40), "inconclusive", "inconclusive"},
		{"it was never written", usedDisk, other + "read 9 @9" + never, "pass", "pass"},
		{"it was discarded", usedDisk, other + "write 1; discard" + never, "pass", "pass"},
		{"a write to it failed", usedDisk, other + "write 1; w write 2; w unknown replied" + never, "pass", "pass"},
		{"a write to it was at stake in a crash", crashing, other + "write 1 fua; write 2; " + reboot + "read 9 @9" + never, "pass", "pass"},
		{"it was durable", crashing, other + "write 1 fua; " + reboot + "read 9 @9" + never, "unreadable", "unreadable"},
	})
}

func TestUnzeroedChunksExcuseOnlyWhatWasNeverWritten(t *testing.T) {
	t.Parallel()
	const first = "read 0; write 1 @1; read 1 @1; "
	wantVerdicts(t, checker.Options{AllowUnzeroed: true}, []ruleCase{
		{"a neighbour changes", usedDisk, first + "read junk; read junk2", "pass", "pass"},
		{"a recycled chunk shows", usedDisk, first + "read moved1", "pass", "pass"},
		{"a buffer is left alone", usedDisk, first + "read poison", "corrupt", "corrupt"},
		{"a written block changes", usedDisk, first + "write 2; read moved1", "misdirected", "misdirected"},
		{"a written block changes in a snapshot", with(usedDisk, formats.FeatureActions, formats.FeatureSnapshots), "write 1; w write 2; snapshot #1; w ok; read 1 #1; read 2 #1", "snapshot-changed", "snapshot-changed"},
		{"a zeroed block changes", usedDisk, first + "zero; read junk", "corrupt", "corrupt"},
	})
}

func TestNoPassAndNoHintMisleads(t *testing.T) {
	t.Parallel()
	const works = "write 1; read 1; "
	several, noFlush := usedDisk, formats.Header{Crashes: 1, Settings: formats.Settings{NoFlush: true}}
	several.Device.Connections = 2
	promisesNothing, complete := noFlush, formats.Settings{MustComplete: true}
	promisesNothing.Device.WriteCache = true
	mixed, storedMixed := formats.Header{Workload: "mixed", Settings: complete}, formats.Header{Workload: "mixed"}
	twoCrashes, twoRestarts := formats.Header{Crashes: 2, Settings: complete}, with(formats.Header{Settings: complete}, formats.FeatureActions)
	twoRestarts.Actions = map[formats.ActionKind]int{formats.ActionRestart: 2}
	for _, c := range []struct {
		header           formats.Header
		script           string
		verdict          checker.Verdict
		says, doesNotSay string
	}{
		{usedDisk, works + "d discard @1; d unknown replied", checker.Inconclusive, "--skip discard", "--skip zero"},
		{usedDisk, works + "f flush; f unknown replied", checker.Inconclusive, "--skip flush", "--skip zero"},
		{usedDisk, works + "d discard @1; d unknown replied; discard @2", checker.Pass, "failed with EIO", "--skip"},
		{usedDisk, works + "w write 2", checker.Inconclusive, "unanswered", "--skip"},
		{usedDisk, "write 0; read 0", checker.Inconclusive, "no write was read back", "--skip"},
		{usedDisk, "read 0; write 1 @1; read junk", checker.Violation, "--allow-unzeroed", "--allow-unstable"},
		{several, "write 1; read poison", checker.Violation, "corrupt", "--connections"},
		{several, "write 1 @1; read moved1", checker.Violation, "misdirected", "--connections"},
		{several, "write 1; read 1; read 1; read 0", checker.Violation, "stale", "--connections"},
		{noFlush, "write 1; " + reboot + "read 0", checker.Violation, "the NBD protocol itself promises less", "--skip"},
		{promisesNothing, "write 1; " + reboot + "read 0", checker.Inconclusive, "durability cannot be tested", "not-durable"},
		{formats.Header{Crashes: 1}, works + "f flush; crash; f unknown; recover; read 1", checker.Pass, "1 request was cut off", "failed"},
		{formats.Header{Crashes: 1}, works + reboot + "f flush; f unknown; read 1", checker.Pass, "1 flush failed", "cut off"},
		{mixed, "write 1; read 1", checker.Inconclusive, "no request raced", "--workers"},
		{mixed, works + "w write 2; read 1; w ok", checker.Pass, "raced", "inconclusive"},
		{storedMixed, "write 1; read 1", checker.Pass, "raced", "inconclusive"},
		{twoRestarts, works + "restart fenced; read 1", checker.Inconclusive, "after 1 of its 2 restarts", "raced a write, so"},
		{twoRestarts, works + "restart fenced; restart fenced; read 1", checker.Pass, "2 clean restarts", "inconclusive"},
		{twoCrashes, works + reboot + "read 1", checker.Inconclusive, "after 1 of its 2 crashes", "Linearizable too"},
	} {
		var text strings.Builder
		r := checker.CheckStream(t.Context(), "", script(t, c.header, c.script), checker.Options{Contract: formats.Regular})
		if err := checker.WriteText(&text, r); err != nil || r.Verdict != c.verdict || !strings.Contains(text.String(), c.says) || strings.Contains(text.String(), c.doesNotSay) {
			t.Errorf("%s: want %s with %q and without %q, got %v\n%s", c.script, c.verdict, c.says, c.doesNotSay, err, &text)
		}
	}
}

func TestAFindingNamesWhatTheFirstCutWithALossDropped(t *testing.T) {
	t.Parallel()
	for first, want := range map[string]string{"dropped early;": "of early", "": "of late"} {
		text := "write 1; flush; a crash;" + first + "a ok; recover; b crash; dropped late; b ok; recover; read 0"
		r := checker.CheckStream(t.Context(), "", script(t, formats.Header{Device: cachedDisk.Device, Crashes: 2}, text), checker.Options{})
		if len(r.Findings) != 1 || strings.Count(fmt.Sprint(r.Findings[0].Notes), " of ") != 1 || !strings.Contains(fmt.Sprint(r.Findings[0].Notes), want) {
			t.Errorf("%s: want a note with %q in %+v", text, want, r.Findings)
		}
	}
}
