package counter

import (
	"runtime"
	"testing"

	"github.com/stampede/stampede/formats"
)

// soak feeds a pass with the log of a healthy server, without ever holding that log.
type soak struct {
	*testing.T
	pass
	id, total uint64
}

func (s *soak) call(op formats.Op, generation uint64) formats.Event {
	e := formats.Event{ID: s.id, Phase: formats.Call, Op: op, Block: generation}
	if op == formats.Insert {
		e.Value, e.Flags = s.id, formats.HasValue
	}
	s.id++
	s.send(e)
	return e
}

func (s *soak) reply(e formats.Event, phase formats.Phase, value uint64, seen ...formats.Run) {
	e.Phase, e.Value, e.Flags, e.Seen = phase, value, formats.HasValue, seen
	s.send(e)
}

func (s *soak) send(e formats.Event) {
	if err := s.add(s.Context(), &e, 0); err != nil {
		s.Fatal(err)
	}
}

// round moves the counter on by a page of totals, with a read that rests on an increment in flight, and fills a generation.
func (s *soak) round(generation uint64) {
	const page = 1 << pageBits
	leap := formats.Event{ID: s.id, Phase: formats.Call, Op: formats.Increment, Value: page, Flags: formats.HasValue}
	s.id++
	s.send(leap)
	loser := s.call(formats.Increment, 0)
	s.total += page
	s.reply(s.call(formats.Read, 0), formats.OK, s.total)
	s.reply(leap, formats.OK, s.total)
	s.reply(loser, formats.Fail, 0)

	insert := s.call(formats.Insert, generation)
	s.reply(insert, formats.OK, 1)
	s.reply(s.call(formats.Scan, generation), formats.OK, 0, formats.Run{Value: insert.Value, Other: 1, Count: 1})
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryDoesNotFollowTheLog(t *testing.T) {
	const rounds, allowedBytes = 100_000, 1 << 20
	found := &violations{onFirst: func() {}}
	s := &soak{T: t, pass: newPass(found, jobOf(func() formats.Reader { return formats.NewEventReader(serializable, nil, true) }))}
	before := heapBytes()
	for generation := range uint64(rounds) {
		s.round(generation)
	}
	if grown := heapBytes() - before; grown > allowedBytes {
		t.Errorf("the pass holds %d bytes after %d totals", grown, s.total)
	}
	if s.bounds.finish(); len(found.list) > 0 {
		t.Fatalf("a healthy log breaks %s", found.list[0].rule)
	}

	// A recent total still has its twin. A forgotten one is caught under another name.
	s.reply(s.call(formats.Increment, 0), formats.OK, 1<<pageBits)
	if len(found.list) != 1 || found.list[0].rule != lostWrite {
		t.Fatalf("a forgotten total breaks %d rules", len(found.list))
	}
	s.reply(s.call(formats.Increment, 0), formats.OK, s.total-(keptPages-1)<<pageBits)
	if len(found.list) != 2 || found.list[1].rule != lostUpdate {
		t.Fatalf("a recent total is not named a lost update")
	}
}
