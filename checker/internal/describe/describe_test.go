package describe

import (
	"math"
	"testing"

	"github.com/stampede/stampede/formats"
)

func TestWords(t *testing.T) {
	device := formats.Device{BlockBytes: 4096}
	done := func(call formats.Event, seen ...formats.Run) string {
		return Operation(formats.ModelBlock, formats.Operation{Call: call, Outcome: formats.Event{Phase: formats.OK, Seen: seen}})
	}
	action := func(kind formats.ActionKind, text string, snapshot uint16) formats.Event {
		return formats.Event{Op: formats.Action, Snapshot: snapshot, Detail: &formats.Detail{Key: string(kind), Text: text}}
	}
	torn := []formats.Run{{Count: 16}, {Content: formats.Mixed, Count: 1}, {Value: 7}, {Content: formats.Garbage, Other: 1}, {Value: 7, Count: 15}}
	for _, c := range [][2]string{
		{Place(device, formats.Event{Op: formats.Write, Block: 1, Count: 1, Detail: &formats.Detail{Key: "replay"}}), "4 KiB at 0x1000"},
		{Size(1), "1 byte"},
		{Size(1023 << 10), "1023 KiB"},
		{Size(3 << 29), "1.5 GiB"},
		{Distance(-32 << 30), "32 GiB lower"},
		{Distance(math.MinInt64), "8 EiB lower"},
		{Share(9999, 10000), "over 99.9%"},
		{Count(1200, "crash"), "1,200 crashes"},
		{Extent(device, 83968, 32), "128 KiB at 0x14800000"},
		{Extent(formats.Device{BlockBytes: 512}, 0, 2065), "1032.5 KiB at 0x0"},
		{ExactLength(device, 1<<18+256), "1025 MiB"},
		{ExactLength(formats.Device{BlockBytes: 520}, 3), "1560 bytes"},
		{Extent(formats.Device{}, 4, 2), "blocks 4-5"},
		{Address(device, 83968), "block 83968, at 328 MiB (byte 343932928, 0x14800000)"},
		{Offset(device, 1<<62), "0x4000000000000000000"},
		{Seen(torn, 4096), "64 KiB of zeros, then 4 KiB of a mix of data #7 and 1 stray byte, then 60 KiB of data #7"},
		{Seen(torn[1:4], 4096), "a mix of data #7 and 1 stray byte"},
		{Place(device, action(formats.ActionRestart, "", 0)), ""},
		{Path(formats.Header{Paths: []string{"a", "b\x1b"}}, 1), `path 2 (b\x1b)`},
		{Name(formats.ModelBlock, formats.Event{Op: formats.Write, Client: 3, Value: 238}), "client 3's write #238"},
		{Name(formats.ModelCounter, formats.Event{Op: formats.Increment, ID: 9}), "client 0's increment #9"},
		{Name(formats.ModelCounter, action(formats.ActionRestart, "", 0)), "the clean restart"},
		{done(action("unheard-of", "mirror\n", 0)), "command `mirror\\n`"},
		{done(action(formats.ActionSnapshot, "snap.sh", 2)), "snapshot 2"},
		{done(formats.Event{Op: formats.Read, Snapshot: 2, Flags: formats.Retry}, formats.Run{Content: formats.Base, Value: 1, Count: 1}),
			"retried read of snapshot 2 saw the base image's data"},
		{done(formats.Event{Op: formats.Extents}, formats.Run{Count: 1}, formats.Run{Content: formats.Unstated, Count: 1}),
			"allocation map query reported zeros, then data"},
		{done(formats.Event{Op: formats.Read}, formats.Run{Content: formats.Misplaced, Value: 5, Other: 1 << 20, Count: 1}),
			"read saw misplaced data #5 that belongs 1 MiB higher"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestEveryOperationHasANoun(t *testing.T) {
	for op := formats.Read; op <= formats.Extents; op++ {
		if Noun(op) == "" {
			t.Errorf("operation %d has none", op)
		}
	}
}
