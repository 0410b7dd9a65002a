package replay

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// eventsOf reads a round such as "w0 a1 /0 /1": a letter calls the operation of that number, and a slash ends it.
// Each event takes 8 ms, and a dot is a pause of a second.
func eventsOf(round string) (events []formats.Event) {
	var now time.Duration
	calls := map[uint64]formats.Event{}
	for word := range strings.FieldsSeq(round) {
		if word == "." {
			now += time.Second
			continue
		}
		now += 8 * time.Millisecond
		id := uint64(word[1] - '0')
		e, isOutcome := calls[id]
		if e.Phase = formats.OK; !isOutcome {
			e = map[byte]formats.Event{
				'w': {Op: formats.Write, Block: 100, Count: 2, Value: 1}, 'r': {Op: formats.Read, Block: 100, Count: 2},
				'a': {Op: formats.Action, Detail: &formats.Detail{Key: string(formats.ActionCommand)}}, 'c': {Op: formats.Crash},
			}[word[0]]
			e.ID, e.Phase = id, formats.Call
			calls[id] = e
		}
		e.TimeNs = int64(now)
		events = append(events, e)
	}
	return events
}

func newUnroller(round string, r replaylog.Recipe) *unroller {
	return &unroller{
		Recipe: r, stretches: replaylog.Stretches(eventsOf(round), !r.Unpaced), paced: !r.Unpaced,
		room: drive.Span{Block: 64, Count: 100}, stride: 10, dice: rand.New(rand.NewPCG(1, 2)),
	}
}

func TestPlacesShareActionsAndPauses(t *testing.T) {
	for _, c := range []struct {
		name, round string
		paced       bool
		// want has each call as its letter, block and millisecond, and each outcome as a slash.
		want string
	}{
		{"spread over a command", "a0 w1 /1 /0 r2 /2", false, "a0@0 w120@0 / w110@10 / w100@20 / / r120@20 / r110@20 / r100@20 /"},
		{"only the last races a crash", "w0 c1 w2 /1 /0 /2", false, "w120@0 / w110@0 / w100@0 c0@0 w100@0 / / /"},
		{"one pause", "w0 /0 . r1 /1", true, "w120@0 / w110@8 / w100@16 / r120@1032 / r110@1040 / r100@1048 /"},
	} {
		var got []string
		for _, e := range newUnroller(c.round, replaylog.Recipe{Rounds: 1, Places: 3, Unpaced: !c.paced}).round(0) {
			if e.Phase != formats.Call {
				got = append(got, "/")
				continue
			}
			letter := map[formats.Op]string{formats.Write: "w", formats.Read: "r", formats.Action: "a", formats.Crash: "c"}[e.Op]
			got = append(got, fmt.Sprintf("%s%d@%d", letter, e.Block, time.Duration(e.TimeNs).Milliseconds()))
		}
		if text := strings.Join(got, " "); text != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, text, c.want)
		}
	}
}

func TestRoundsStayInTheRoomAndKeepTheirAlignment(t *testing.T) {
	u, reached := newUnroller("w0 /0", replaylog.Recipe{Rounds: 64, Places: 2}), map[uint64]bool{}
	for round := range u.Rounds {
		for _, e := range u.round(round) {
			if reached[e.Block] = true; !u.room.Holds(drive.Span{Block: int64(e.Block), Count: int64(e.Count)}) || e.Block%10 != 0 {
				t.Fatalf("round %d has %+v", round, e)
			}
		}
	}
	if len(reached) != 9 {
		t.Errorf("the rounds reached %v, and the room has 9 places", reached)
	}
}

func TestASearchThinsTheFirstRoundsMostAndLabelsItsFaults(t *testing.T) {
	u := newUnroller("w0 /0 w1 /1 w2 /2 r3 /3", replaylog.Recipe{Rounds: 400, Places: 1, Search: replaylog.Search{Thin: true, Scatter: []string{"eio:sync"}}})
	var calls [2]int
	faults := 0
	for round := range u.Rounds {
		open := 0
		for _, e := range u.round(round) {
			if e.Phase != formats.Call {
				open--
				continue
			}
			open++
			calls[2*round/u.Rounds]++
			for _, f := range replaylog.LabelOf(&e).Faults {
				if faults++; f.Op != "sync" || f.Fault != "eio" || f.Nth < 1 || !f.AnyOffset {
					t.Fatalf("%+v", f)
				}
			}
		}
		if open != 0 {
			t.Fatalf("round %d has %d calls more than outcomes", round, open)
		}
	}
	if calls[0] > 400 || calls[1] < 500 || calls[1] == 800 || faults < 100 {
		t.Errorf("of 800 calls in each half, %v were sent, with %d faults", calls, faults)
	}
}
