package checker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

type ruleCase struct {
	name   string
	header formats.Header
	script string
	// Each is a rule, or else a verdict.
	linearizable, regular string
}

func wantVerdicts(t *testing.T, o checker.Options, cases []ruleCase) {
	t.Helper()
	for _, c := range cases {
		for contract, want := range map[formats.Contract]string{formats.Linearizable: c.linearizable, formats.Regular: c.regular} {
			for _, o.Engine = range []checker.Engine{checker.Auto, checker.Porcupine} {
				o.Contract = contract
				r := checker.CheckStream(t.Context(), c.name, script(t, c.header, c.script), o)
				got := string(r.Verdict)
				if len(r.Findings) == 1 {
					got = r.Findings[0].Rule
					t.Logf("%s: %s", c.name, r.Findings[0].Summary)
				}
				if got != want {
					t.Errorf("%s, under %s with %s: got %s %v, want %s", c.name, contract, o.Engine, got, r.Reasons, want)
				}
			}
		}
	}
}

const reboot = "crash fenced; recover; "

func TestRules(t *testing.T) {
	t.Parallel()
	var (
		fresh   = formats.Header{Device: formats.Device{BlockBytes: 4096, SectorBytes: 4096}}
		used    = formats.Header{RunID: "r", Device: formats.Device{Used: true}}
		cached  = formats.Header{Crashes: 1, Device: formats.Device{WriteCache: true}}
		direct  = formats.Header{Crashes: 1}
		sectors = formats.Header{Crashes: 1, Device: formats.Device{WriteCache: true, BlockBytes: 4096, SectorBytes: 512}}
	)
	wantVerdicts(t, checker.Options{}, []ruleCase{
		{"a write is read back", fresh, "read 0; write 1; read 1; zero; read 0", "pass", "pass"},
		{"a first write never shows", fresh, "write 1; read 0", "lost", "lost"},
		{"an overwrite never shows", fresh, "write 1; write 2; read 1", "lost", "lost"},
		{"zeros never show", fresh, "write 1; zero; read 1", "lost", "lost"},
		{"old data comes back", fresh, "write 1; write 2; read 2; read 1", "stale", "stale"},
		{"new data shows late", fresh, "write 1; write 2; read 1; read 2", "stale", "stale"},
		{"a racing read sees either", fresh, "write 1; w write 2; read 1; read 2; w ok", "pass", "pass"},
		{"racing reads go back", fresh, "write 1; w write 2; read 2; read 1; w ok", "stale", "pass"},
		{"racing writes settle", fresh, "a write 1; b write 2; a ok; b ok; read 1; read 1", "pass", "pass"},
		{"racing writes do not settle", fresh, "a write 1; b write 2; a ok; b ok; read 1; read 2", "unstable", "unstable"},
		{"a tear in a race", fresh, "write 1; w write 2; read 1+2; w ok", "torn", "pass"},
		{"a tear at rest", fresh, "write 1; write 2; read 1+2", "torn", "torn"},
		{"a flipped bit", fresh, "write 1; read 1+junk", "corrupt", "corrupt"},
		{"a buffer left alone", fresh, "write 1; read poison", "corrupt", "corrupt"},
		{"a value never written", fresh, "write 1; read 5", "corrupt", "corrupt"},
		{"a value from the future", fresh, "read 1; write 1", "corrupt", "corrupt"},
		{"a value from another block's future", fresh, "read 1; write 1 @1", "corrupt", "corrupt"},
		{"another address's data", fresh, "write 1 @1; read moved1", "misdirected", "misdirected"},
		{"another block's value", fresh, "write 1 @1; read 1 @2", "misdirected", "misdirected"},

		{"a sliver of a racing write", fresh, "write 1; w write 2; read 1+stray; w ok", "corrupt", "pass"},
		{"a sliver of the loser of a race", fresh, "a write 1; b write 2; a ok; b ok; read 1+stray; read 1+stray", "corrupt", "pass"},
		{"a sliver of the first zeros", fresh, "w write 1; read 1+stray; w ok", "corrupt", "pass"},
		{"a sliver among the first zeros", fresh, "w write 1; read stray; w ok; read 1", "corrupt", "pass"},
		{"a sliver among a used device's zeros", used, "read 0; w write 1; read stray; read 1+stray; w ok; read 1", "corrupt", "pass"},
		{"stray bytes with no race", fresh, "write 1; read 1+stray", "corrupt", "corrupt"},
		{"stray bytes when every racer shows", fresh, "write 1; w write 2; read 1+2+stray; w ok", "corrupt", "corrupt"},
		{"stray bytes among untouched zeros", fresh, "read stray; write 1", "corrupt", "corrupt"},
		{"stray bytes among superseded zeros", fresh, "write 1; w write 2; read stray; w ok", "corrupt", "corrupt"},
		{"stray bytes beside a superseded write", fresh, "write 1; write 2; w write 3; read 1+2+stray; w ok", "torn", "torn"},
		{"more than stray bytes in a race", fresh, "write 1; w write 2; read 1+junk; w ok", "corrupt", "corrupt"},
		{"zeros with FUA are lost", cached, "write 1; flush; zero fua; " + reboot + "read 1", "not-durable", "not-durable"},
		{"a sliver of a survivor", cached, "write 1; flush; write 2; " + reboot + "read 1+stray; read 1+stray", "corrupt", "pass"},

		{"a failed write shows", fresh, "w write 1; read 1; w fail", "corrupt", "corrupt"},
		{"an unknown write shows late", fresh, "w write 1; w unknown replied; write 2; read 2; read 1", "pass", "pass"},
		{"an unknown write never shows", fresh, "write 1; w write 2; w unknown; read 1", "pass", "pass"},
		{"an unknown write flickers", fresh, "write 1; w write 2; w unknown; read 2; read 1", "stale", "pass"},
		{"an unanswered write shows twice", fresh, "w write 1; w unknown; read 1; write 2; read 1", "lost", "pass"},
		{"an answered write shows twice", fresh, "w write 1; w unknown replied; read 1; write 2; read 1", "lost", "lost"},

		{"a discard leaves anything", fresh, "write 1; discard; read junk; read 1; read 0", "pass", "pass"},
		{"a discard is overwritten", fresh, "discard; write 1; read 0", "lost", "lost"},
		{"a discard reaches too far", fresh, "write 1 @1; discard @2; read 0 @1", "lost", "lost"},
		{"a refused discard shows late", fresh, "d discard; d unknown replied; write 1; read 0", "pass", "lost"},

		{"a used disk", used, "read junk; read junk; read oldrun @1; write 1; read 1", "pass", "pass"},
		{"a used disk changes", used, "read junk; read junk2", "corrupt", "corrupt"},
		{"a used disk turns to zeros", used, "read junk; read 0", "unstable", "unstable"},
		{"a used disk loses a write", used, "read junk; write 1; read junk", "lost", "lost"},
		{"an earlier run shows through", used, "write 1; read oldrun", "lost", "lost"},
		{"a race with first content", used, "read junk; w write 1; read junk+1; w ok", "torn", "pass"},
		{"this run's data is never first content", used, "write 1 @1; read moved1", "misdirected", "misdirected"},

		{"an unflushed write is lost", cached, "write 1; flush; write 2; " + reboot + "read 1", "pass", "pass"},
		{"an unflushed write survives", cached, "write 1; flush; write 2; " + reboot + "read 2", "pass", "pass"},
		{"a flushed write is lost", cached, "write 1; flush; " + reboot + "read 0", "not-durable", "not-durable"},
		{"a FUA write is lost", cached, "write 1 fua; " + reboot + "read 0", "not-durable", "not-durable"},
		{"no cache was advertised", direct, "write 1; " + reboot + "read 0", "not-durable", "not-durable"},
		{"a flush races its write", cached, "write 1 fua; w write 2; f flush; w ok; f ok; " + reboot + "read 1", "pass", "pass"},
		{"a flush races the crash", cached, "write 1 fua; write 2; f flush; c crash; f ok; c ok; recover; read 1", "pass", "pass"},
		{"a flush after recovery", cached, "write 1 fua; write 2; " + reboot + "flush; " + reboot + "read 1", "pass", "pass"},
		{"a survivor changes", cached, "write 1 fua; write 2; " + reboot + "read 1; " + reboot + "read 2", "unstable", "unstable"},
		{"a slow read from before the crash", cached, "write 1 fua; write 2; r read; " + reboot + "read 1; r ok 2", "pass", "pass"},
		{"a dead server's write shows", cached, "w write 1; c crash; w unknown; c ok fenced; recover; write 2; read 1", "lost", "lost"},
		{"a live server's write shows", cached, "write 3 fua; w write 1; c crash; w unknown; c ok; recover; read 3; write 2; read 1", "pass", "pass"},
		{"sectors survive by themselves", sectors, "write 1 fua; write 2; " + reboot + "read 1+2", "pass", "pass"},

		{"nothing is read", fresh, "write 1; r read; r unknown", "inconclusive", "inconclusive"},
		{"a recorder's writes all fail", used, "w write 1; w unknown replied; read 0", "inconclusive", "inconclusive"},
		{"a recorder's reads fail now and then", used, "write 1; r read; r fail; read 1", "pass", "pass"},
		{"most of its reads fail", used, "write 1; r read; r fail; r read; r fail; read 1", "inconclusive", "inconclusive"},
		{"most of its writes fail", used, "write 1; read 1" + strings.Repeat("; w write 2 @1; w unknown", 10), "inconclusive", "inconclusive"},
		{
			"nothing can be read after a crash", formats.Header{RunID: "r", Crashes: 3},
			"write 1; " + reboot + "read 1; read 1; read 1; " + reboot + "r read; r fail; " + reboot + "read 1", "inconclusive", "inconclusive",
		},
		{"nothing durable is read", cached, "write 1; " + reboot + "read 0", "inconclusive", "inconclusive"},
	})
}

func TestRelaxedExcusesOnlyWhatAMirrorDoes(t *testing.T) {
	t.Parallel()
	const race = "a write 1; b write 2; a ok; b ok; "
	crashes := formats.Header{Crashes: 2, Device: formats.Device{WriteCache: true}}
	snapshots := with(formats.Header{}, formats.FeatureActions, formats.FeatureSnapshots)
	for _, c := range []struct {
		header       formats.Header
		script, want string
	}{
		{formats.Header{}, race + "read 1; read 1", "stable yes"},
		{formats.Header{}, race + "read 1; read 2; read 1", "stable no"},
		{formats.Header{}, race + "read 1; write 3; read 2", "lost"},
		{formats.Header{}, "write 1; write 2; read 2; read 1", "stale"},
		{usedDisk, "read junk; read junk2", "corrupt"},
		{crashes, "write 1 fua; w write 2; c crash; w unknown; c ok fenced; recover; read 2; read 1", "stable no"},
		{crashes, "write 1 fua; write 2; " + reboot + "read 1; " + reboot + "read 2", "stable no"},
		{crashes, "write 1 fua; write 2; " + reboot + "read 1; " + reboot + "read 1", "stable yes"},
		{crashes, "write 1; write 2 fua; " + reboot + "read 2; read 1", "not-durable"},
		{snapshots, race + "snapshot #1; write 3; read 1 #1; read 2 #1; read 3", "stable no"},
		{snapshots, race + "write 3; w write 4; snapshot #1; w ok; read 3 #1; read 4 #1", "snapshot-changed"},
	} {
		c.header.Contract = formats.Relaxed
		r := checker.CheckStream(t.Context(), "", script(t, c.header, c.script), checker.Options{})
		got := strings.Join(append(r.Rules(), r.Reasons...), " ")
		if r.Verdict == checker.Pass {
			got = "stable " + r.Stable
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.script, got, c.want)
		}
	}
}

func TestUnstableCanBeWaived(t *testing.T) {
	t.Parallel()
	const mirrors = "a write 1; b write 2; a ok; b ok; read 1; read 2"
	o := checker.Options{Contract: formats.Regular, AllowUnstable: true}
	if r := checker.CheckStream(t.Context(), "", script(t, formats.Header{}, mirrors), o); r.Verdict != checker.Pass || r.Linearizable != "no" {
		t.Errorf("got %+v", r)
	}
	if r := checker.CheckStream(t.Context(), "", script(t, formats.Header{}, mirrors+"; write 3; read 2"), o); r.Verdict != checker.Violation {
		t.Errorf("the waiver hid a lost write: %+v", r)
	}
}

func TestFindingsAreGroupedAndExplained(t *testing.T) {
	t.Parallel()
	h := formats.Header{Crashes: 1, Device: formats.Device{WriteCache: true, Connections: 2}}
	log := script(t, h, "write 1; write 2 @1; write 3 @2; flush; write 4 @3; crash fenced; recover; read 0 @1; read 0 @2; read 1; read junk @3")
	r := checker.CheckStream(t.Context(), "", log, checker.Options{})
	if len(r.Findings) != 2 || r.Findings[1].Rule != "corrupt" || r.Findings[1].Page == nil {
		t.Fatalf("got %+v", r.Findings)
	}
	f := r.Findings[0]
	var witness []formats.Op
	for _, op := range f.Witness {
		witness = append(witness, op.Call.Op)
	}
	if !slices.Equal(witness, []formats.Op{formats.Write, formats.Flush, formats.Crash, formats.Recover, formats.Read}) ||
		f.Count != 2 || !slices.Equal(f.Blocks, []uint64{1, 2}) || len(f.Notes) > 0 {
		t.Errorf("got %+v", f)
	}

	r = checker.CheckStream(t.Context(), "", script(t, h, "write 1; read 0"), checker.Options{})
	if notes := strings.Join(r.Findings[0].Notes, ""); !strings.Contains(notes, "--connections 1") {
		t.Errorf("a finding across connections has the notes %q", notes)
	}
}

func TestEvidenceCountsWhatHappened(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		header   formats.Header
		unzeroed bool
		script   string
		want     map[string]int64
	}{
		{
			formats.Header{Crashes: 1}, false,
			"write 1; w write 2; read 1+2; v write 3; w ok; v ok; write 4 @1; discard @2; read 0 @2; flush; f flush; f unknown; crash; recover; read 4 @1",
			map[string]int64{
				"reads": 3, "writes": 4, "discards": 1, "flushes": 2, "failed_flushes": 1, "crashes": 1, "racing_reads": 1, "racing_writes": 1,
				"writes_read_back": 3, "blocks_unconstrained": 1, "tears": 1, "durable_writes_verified": 1,
			},
		},
		{with(usedDisk, formats.FeatureBase), false, "read base; read base @1", map[string]int64{"base_blocks_verified": 2, "blocks_unconstrained": 0}},
		{usedDisk, true, "read junk; read junk", map[string]int64{"blocks_unconstrained": 2}},
	} {
		got, o := map[string]int64{}, checker.Options{Contract: formats.Regular, AllowUnzeroed: c.unzeroed}
		for _, f := range checker.CheckStream(t.Context(), "", script(t, c.header, c.script), o).Evidence {
			got[f.Name] = f.Count
		}
		for name, want := range c.want {
			if got[name] != want {
				t.Errorf("%s: %s is %d, want %d", c.script, name, got[name], want)
			}
		}
	}
}
