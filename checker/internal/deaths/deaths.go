// Package deaths holds the rules that rest on a log's notes, for every model:
// a server that died, a kernel that reported a bug, and a request that was never answered.
package deaths

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// The rules.
const (
	ServerDied  = "server-died"
	KernelBug   = "kernel-bug"
	RequestLost = "request-lost"
)

// maxGroups bounds the notes that are kept of each kind.
const maxGroups = 12

// group is the first of the notes that have one subject, ending and title.
type group struct {
	note       formats.Event
	row, count uint64
}

func (g group) ending() formats.Ending {
	if g.note.Detail.Key != formats.NoteEnded {
		return ""
	}
	return formats.Ending(g.note.Detail.Code)
}

// Notes gathers those of one log. The zero Notes has seen none.
type Notes struct {
	groups []group
	// lastOutput is that of the last end which has any.
	lastOutput string
}

// Add takes any note, and reports whether it makes a violation certain.
func (n *Notes) Add(e *formats.Event, row uint64) bool {
	d := e.Detail
	if d == nil || d.Key != formats.NoteEnded && d.Key != formats.NoteKernelBug && d.Key != formats.NoteUnanswered {
		return false
	}
	g := group{*e, row, 1}
	g.note.Detail = new(*d)
	if d.Key == formats.NoteEnded {
		n.lastOutput = d.Text
	}
	alike := 0
	for i, other := range n.groups {
		if other.rule() != g.rule() {
			continue
		}
		if alike++; other.ending() == g.ending() && other.note.Detail.Data == d.Data {
			n.groups[i].count++
			return false
		}
	}
	if alike < maxGroups {
		n.groups = append(n.groups, g)
	}
	return g.rule() == ServerDied || g.rule() == KernelBug
}

// rule is the one that the note may break, or empty.
func (g group) rule() string {
	switch {
	case g.note.Detail.Key == formats.NoteKernelBug:
		return KernelBug
	case g.note.Detail.Key == formats.NoteUnanswered:
		return RequestLost
	case g.ending() == formats.EndedByBug:
		return ServerDied
	}
	return ""
}

// Unasked is the title of an end that the run did not cause, and that was no bug, or empty.
func (n *Notes) Unasked() string {
	if i := slices.IndexFunc(n.groups, func(g group) bool { return g.ending() == formats.EndedUnasked }); i >= 0 {
		return "the server ended with " + n.groups[i].note.Detail.Data
	}
	return ""
}

// LastOutput is what the server said before its last end, if the recorder kept that.
func (n *Notes) LastOutput() []string { return lines(n.lastOutput) }

func lines(text string) []string {
	const maxLines = 120
	all := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return all[:min(len(all), maxLines)]
}

var causes = map[formats.Ending]string{
	formats.EndedByCrash: "in a crash", formats.EndedByStop: "on SIGTERM", formats.EndedByCommand: "during a command",
}

// Ends says how often the server ended without a violation, and how.
func (n *Notes) Ends() (sentences []string) {
	var caused []string
	for _, g := range n.groups {
		times, how := times(g.count), describe.Text(g.note.Detail.Data, 200)
		switch ending := g.ending(); {
		case g.rule() != "" || ending == formats.EndedUnasked:
		case ending == formats.EndedAfterError:
			sentences = append(sentences, fmt.Sprintf("the server ended %s after an injected error, which is no violation: %s", times, how))
		default:
			caused = append(caused, fmt.Sprintf("%s %s (%s)", times, cmp.Or(causes[ending], "otherwise"), how))
		}
	}
	if len(caused) > 0 {
		sentences = append(sentences, "the server ended "+describe.List(caused, "and"))
	}
	return sentences
}

func times(count uint64) string {
	if count == 1 {
		return "once"
	}
	return describe.Count(count, "time")
}
