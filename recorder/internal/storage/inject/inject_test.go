package inject

import (
	"maps"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
)

func resumed(o Options) *Injector {
	in := New(o)
	in.Pause(false, false)
	return in
}

func series(in *Injector, r Request) (all []Decision) {
	for range 5000 {
		all = append(all, in.Decide(r))
	}
	return all
}

func failures(all []Decision) int {
	return len(slices.DeleteFunc(all, func(d Decision) bool { return d.Errno == 0 && d.ShortBytes == 0 }))
}

var (
	everything = Options{Delay: true, Errors: true, Full: true, Writeback: true, Seed: 1}
	longWrite  = Request{File: "a", Op: faultlog.Write, Offset: 512, Bytes: 3 * pageBytes}
)

func TestEachFaultIsInjectedOnlyIfChosenAndIsCounted(t *testing.T) {
	for o, kinds := range map[Options][]string{
		{}: nil, {Delay: true}: {"delay"}, {Errors: true}: {"eio", "short-write"}, {Full: true}: {"enospc"}, {Writeback: true}: {"writeback"},
	} {
		in := resumed(o)
		seen := map[string]int64{}
		all := slices.Concat(series(in, longWrite), series(in, Request{Op: faultlog.Sync, Bytes: 1}))
		for _, d := range all {
			for kind, injected := range map[string]bool{
				"delay": d.Before+d.After > 0, "eio": d.Errno == syscall.EIO && !o.Writeback, "enospc": d.Errno == syscall.ENOSPC,
				"short-write": d.ShortBytes > 0, "writeback": d.Errno == syscall.EIO && o.Writeback && d.Op == faultlog.Sync,
			} {
				if injected {
					seen[kind]++
				}
			}
			if d.ShortBytes > 0 && (d.ShortBytes >= longWrite.Bytes || (512+d.ShortBytes)%pageBytes != 0) {
				t.Fatalf("a write was cut to %d bytes", d.ShortBytes)
			}
		}
		tally := in.Tally()
		if !maps.Equal(tally.Faults, seen) || !slices.Equal(slices.Sorted(maps.Keys(seen)), kinds) || tally.Changes != 5000 || len(tally.Calls) != failures(all) {
			t.Errorf("%+v injected %v, and counted %v, with %d places", o, seen, tally.Faults, len(tally.Calls))
		}
	}
}

func TestDecisionsFollowTheSeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := everything
		other.Seed++
		a, b, c := resumed(everything), resumed(everything), resumed(other)
		series(b, Request{Op: faultlog.Read})
		if first := series(a, longWrite); !slices.Equal(first, series(b, longWrite)) || slices.Equal(first, series(c, longWrite)) {
			t.Error("what happens to writes must depend on the seed, and not on the reads between them")
		}
	})
}

func TestMostCallsSucceedAndAllWhenPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := resumed(everything)
		for op := range rates {
			most := 500
			if op == faultlog.Sync {
				most += 5000 / 8 // Those that fail in writeback.
			}
			if n := failures(series(in, Request{Op: op, Bytes: 2 * pageBytes})); n == 0 || n > most {
				t.Errorf("%d of 5000 calls of kind %s failed", n, op)
			}
		}
		for _, r := range []Request{{Op: faultlog.Read, Bytes: 8 * pageBytes}, {Op: faultlog.Write, Bytes: 8 * pageBytes, Whole: true}} {
			if slices.ContainsFunc(series(in, r), func(d Decision) bool { return d.ShortBytes > 0 }) {
				t.Errorf("%+v was short", r)
			}
		}
		paging := failures(series(in, Request{Op: faultlog.Write, MustSucceed: true}))
		in.Pause(true, false)
		paused, sync := failures(series(in, longWrite)), in.FailAtCut(Decision{})
		in.Pause(false, true)
		starting := failures(series(in, longWrite))
		time.Sleep(calmAfterStart)
		if later := failures(series(in, longWrite)); paging+paused+starting > 0 || sync || later == 0 {
			t.Errorf("failures: %d in paging, %d (and a sync: %v) when paused, %d just after the start, %d later", paging, paused, sync, starting, later)
		}
	})
}

func TestLoggedFaultsComeBackAtTheirPlaces(t *testing.T) {
	// The replay writes to the offsets in another order, as a server with threads would.
	play := func(in *Injector, step int64) map[faultlog.Place]Decision {
		failed := map[faultlog.Place]Decision{}
		for i := range int64(3000) {
			d := in.Decide(Request{File: "a\xff", Op: faultlog.Write, Offset: i * step % 100 * pageBytes, Bytes: 2 * pageBytes})
			if d.Failed() {
				failed[d.Place] = Decision{Errno: d.Errno, Call: faultlog.Call{ShortBytes: d.ShortBytes}}
			}
		}
		return failed
	}
	first := resumed(everything)
	want := play(first, 1)
	var s faultlog.Script
	for i, c := range first.Tally().Calls {
		if i%2 == 0 {
			s.Add(new(c.Note()))
		} else {
			delete(want, c.Place)
		}
	}
	again := resumed(Options{Errors: true, Delay: true, Seed: 2})
	for range 2 {
		again.Follow(s)
		if got := play(again, 7); len(want) < 20 || !maps.Equal(got, want) {
			t.Errorf("%d faults were asked for, and %d were injected, or others", len(want), len(got))
		}
	}
}

func TestAScriptDelaysListsAndCuts(t *testing.T) {
	in := resumed(everything)
	cut := faultlog.Cut{Style: faultlog.LoseNone, Ending: faultlog.Ending{Stall: true}}
	in.Follow(faultlog.Script{List: true, Cuts: []faultlog.Cut{cut}, Faults: []faultlog.Call{
		{Place: faultlog.Place{File: "a", Op: faultlog.Write, Offset: 512}, Fault: faultlog.Delay, After: time.Hour},
		{Place: faultlog.Place{File: "a", Op: faultlog.Write, Offset: 1, Nth: 3, AnyOffset: true}, Fault: faultlog.ENOSPC},
		{Place: faultlog.Place{File: "a", Op: faultlog.Sync, Nth: 1}, Fault: faultlog.EIO, AtCut: true},
	}})
	for _, r := range []Request{longWrite, {File: "b", Op: faultlog.Write, Offset: 512}, longWrite, {File: "a", Op: faultlog.Write, Bytes: 1}, {File: "a", Op: faultlog.Sync}} {
		in.Decide(r)
	}
	var got []string
	for _, c := range in.Tally().Calls {
		read, _ := faultlog.CallOf(new(c.Note()))
		got = append(got, read.String())
	}
	const delayed = `write "a", 12288 bytes at 512, delayed by 5s`
	if want := []string{delayed, `write "b", 0 bytes at 512`, delayed, `write "a", 1 bytes at 0: failed (enospc)`, `sync "a"`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if first, second := in.NextCut(), in.NextCut(); !reflect.DeepEqual(first, cut) || second.Style != faultlog.LoseAll {
		t.Errorf("the cuts are %+v and %+v", first, second)
	}
}

func TestEachScriptCountsFromWhenItIsGiven(t *testing.T) {
	in := resumed(everything)
	var got []faultlog.Fault
	for _, f := range []faultlog.Fault{faultlog.EIO, faultlog.ShortWrite} {
		in.Follow(faultlog.Script{Faults: []faultlog.Call{{Place: faultlog.Place{Op: faultlog.Write, Nth: 2, AnyOffset: true}, Fault: f}}})
		for _, file := range []string{"a", "b", "b"} {
			in.Decide(Request{File: file, Op: faultlog.Read})
			got = append(got, in.Decide(Request{File: file, Op: faultlog.Write, Bytes: 2 * pageBytes}).Fault)
		}
	}
	if want := []faultlog.Fault{"", faultlog.EIO, "", "", faultlog.ShortWrite, ""}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	in.Follow(faultlog.Script{RandomErrors: true, RandomCuts: true})
	if failures(series(in, longWrite)) == 0 || in.NextCut().Seed == 0 {
		t.Error("a script that keeps the draw has ended it")
	}
}

func TestLateSyncErrorsComeEarlyUnderSomeSeedsAndLateUnderOthers(t *testing.T) {
	var firsts []int
	for seed := range uint64(20) {
		all := series(resumed(Options{Errors: true, LateSyncErrors: true, Seed: seed}), Request{Op: faultlog.Sync})
		firsts = append(firsts, slices.IndexFunc(all, func(d Decision) bool { return d.Errno != 0 }))
	}
	if earliest := slices.Min(firsts); earliest < 1 || earliest > 50 || slices.Max(firsts) < 1000 {
		t.Error("the first syncs to fail were", firsts)
	}
}
