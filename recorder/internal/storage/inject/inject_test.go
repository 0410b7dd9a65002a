package inject

import (
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"
)

func dealer(o Options) (*Dealer, *time.Time) {
	now := time.Unix(1, 0)
	d := NewDealer(o, func() time.Time { return now })
	d.Spare(false, false)
	return d, &now
}

func series(d *Dealer, r Request) (fates []Fate) {
	for range 5000 {
		fates = append(fates, d.Deal(r))
	}
	return fates
}

func failures(fates []Fate) int {
	return len(slices.DeleteFunc(fates, func(f Fate) bool { return f.Errno == 0 && f.ShortBytes == 0 }))
}

var (
	everything = Options{Delay: true, Errors: true, Full: true, Seed: 1}
	longWrite  = Request{Call: Write, Offset: 512, Bytes: 3 * pageBytes}
)

func TestEachFaultIsDealtOnlyIfChosenAndIsCounted(t *testing.T) {
	for o, kinds := range map[Options][]string{{}: nil, {Delay: true}: {KindDelay}, {Errors: true}: {KindEIO, KindShort}, {Full: true}: {KindFull}} {
		d, _ := dealer(o)
		seen := map[string]int64{}
		for _, f := range series(d, longWrite) {
			for kind, dealt := range map[string]bool{KindDelay: f.Before+f.After > 0, KindEIO: f.Errno == syscall.EIO, KindFull: f.Errno == syscall.ENOSPC, KindShort: f.ShortBytes > 0} {
				if dealt {
					seen[kind]++
				}
			}
			if f.ShortBytes > 0 && (f.ShortBytes >= longWrite.Bytes || (512+f.ShortBytes)%pageBytes != 0) {
				t.Fatalf("a write was cut to %d bytes", f.ShortBytes)
			}
		}
		if tally := d.Tally(); !maps.Equal(tally.Faults, seen) || !slices.Equal(slices.Sorted(maps.Keys(seen)), kinds) || tally.Changes != 5000 {
			t.Errorf("%+v dealt %v, and counted %+v", o, seen, tally)
		}
	}
}

func TestFatesFollowTheSeed(t *testing.T) {
	a, _ := dealer(everything)
	b, _ := dealer(everything)
	series(b, Request{Call: Read})
	other := everything
	other.Seed++
	c, _ := dealer(other)
	if first := series(a, longWrite); !slices.Equal(first, series(b, longWrite)) || slices.Equal(first, series(c, longWrite)) {
		t.Error("the fates of writes must depend on the seed, and not on the reads between them")
	}
}

func TestMostCallsSucceedAndAllWhenSpared(t *testing.T) {
	d, now := dealer(everything)
	for call := range calls {
		if n := failures(series(d, Request{Call: call, Bytes: 2 * pageBytes})); n == 0 || n > 500 {
			t.Errorf("%d of 5000 calls of kind %d failed", n, call)
		}
	}
	if slices.ContainsFunc(series(d, Request{Call: Read, Bytes: 8 * pageBytes}), func(f Fate) bool { return f.ShortBytes > 0 }) {
		t.Error("a read was short")
	}
	paging := failures(series(d, Request{Call: Write, MustSucceed: true}))
	d.Spare(true, false)
	spared, sync := failures(series(d, longWrite)), d.FailSync()
	d.Spare(false, true)
	starting := failures(series(d, longWrite))
	*now = now.Add(calmAfterStart)
	if later := failures(series(d, longWrite)); paging+spared+starting > 0 || sync || later == 0 {
		t.Errorf("failures: %d in paging, %d (and a sync: %v) when spared, %d just after the start, %d later", paging, spared, sync, starting, later)
	}
}
