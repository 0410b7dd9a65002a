// Package faultlog says where the storage under a server failed, in terms that
// a log can hold and a replay can be given: this call of this file or disk,
// and these ranges that a power cut dropped.
//
// A Script is only numbers and names to compare. No name in it is ever opened.
package faultlog

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
)

// The subjects of the notes, whose Detail.Data is JSON.
const (
	// NoteFault holds a Call that got an error.
	NoteFault = "fault"
	// NoteCall holds any other Call, under Script.List.
	NoteCall = "call"
	// NoteCut holds a Cut. It lies between the call and the outcome of its crash.
	NoteCut = "cut"
)

// Op is a kind of call to a file or disk.
type Op string

// The calls. Allocate takes space without data, Punch gives it back, and Create makes a name.
const (
	Read     Op = "read"
	Write    Op = "write"
	Sync     Op = "sync"
	Allocate Op = "allocate"
	Punch    Op = "punch"
	Create   Op = "create"
)

// Fault is what is injected into a call.
type Fault string

// The faults. Writeback is an EIO from a sync after which later syncs leave that data out.
const (
	Delay      Fault = "delay"
	EIO        Fault = "eio"
	ShortWrite Fault = "short-write"
	ENOSPC     Fault = "enospc"
	Writeback  Fault = "writeback"
)

// Place picks out calls. They are counted from 1 while errors are not paused,
// which leaves out start-up, recovery and the final reads, and anew for each Script.
type Place struct {
	// File is a path from the folder, or the name of a disk.
	File   string `json:"file"`
	Op     Op     `json:"op"`
	Offset int64  `json:"offset,omitempty"`
	// Nth counts the calls of this Op at this Offset of the File. In a Script, 0 stands for each of them.
	Nth int64 `json:"nth,omitempty"`
	// AnyOffset makes Nth count the calls of this Op anywhere in the File, or in all files if that is empty.
	AnyOffset bool `json:"any_offset,omitempty"`
}

// Call is one call below the server, and what was injected into it.
type Call struct {
	Place
	Fault Fault `json:"fault,omitempty"`
	// ShortBytes is how much of a ShortWrite is done. In a Script, 0 stands for the rest of its first page.
	ShortBytes int `json:"short_bytes,omitempty"`
	// Before and After are waits around the call's effect.
	Before time.Duration `json:"before_ns,omitempty"`
	After  time.Duration `json:"after_ns,omitempty"`

	// The rest describes the call, and plays no part in finding it.
	Bytes int `json:"bytes,omitempty"`
	// Durable marks a write with O_DSYNC or FUA.
	Durable bool `json:"durable,omitempty"`
	// NthInFile is the Nth that it has under AnyOffset.
	NthInFile int64 `json:"nth_in_file,omitempty"`
	// UnixNs is when it arrived, for comparing with Header.Started. Its note comes up to 100 ms later.
	UnixNs int64 `json:"unix_ns,omitempty"`
	// AtCut marks a sync that an Ending failed. A Script passes over it, since its Cut brings it back.
	AtCut bool `json:"at_cut,omitempty"`
}

// Failed reports whether the call got an error, or was short.
func (c Call) Failed() bool { return c.Fault != "" && c.Fault != Delay }

// String is a line of a listing.
func (c Call) String() string {
	var line strings.Builder
	fmt.Fprintf(&line, "%s %q", c.Op, c.File)
	if c.Op != Sync && c.Op != Create {
		fmt.Fprintf(&line, ", %d bytes at %d", c.Bytes, c.Offset)
	}
	if c.Durable {
		line.WriteString(", synchronous")
	}
	if wait := c.Before + c.After; wait > 0 {
		fmt.Fprintf(&line, ", delayed by %v", wait.Round(time.Microsecond))
	}
	if c.Fault == ShortWrite {
		fmt.Fprintf(&line, ": only %d bytes were written", c.ShortBytes)
	} else if c.Failed() {
		fmt.Fprintf(&line, ": failed (%s)", c.Fault)
	}
	return line.String()
}

// Note is the call as a row of a log.
func (c Call) Note() formats.Event {
	if c.Failed() {
		return note(NoteFault, c)
	}
	return note(NoteCall, c)
}

func note[T Call | Cut](subject string, content T) formats.Event {
	data, _ := json.Marshal(content) // numbers and strings always have a form
	return formats.Event{Phase: formats.Note, Detail: &formats.Detail{Key: subject, Data: string(data)}}
}

func parse[T Call | Cut](e *formats.Event, subject string) (content T, ok bool) {
	if e.Phase != formats.Note || e.Detail == nil || e.Detail.Key != subject {
		return content, false
	}
	err := json.Unmarshal([]byte(e.Detail.Data), &content)
	return content, err == nil
}

// CallOf reads a NoteFault or a NoteCall.
func CallOf(e *formats.Event) (Call, bool) {
	if c, ok := parse[Call](e, NoteFault); ok {
		return c, true
	}
	return parse[Call](e, NoteCall)
}

// CutOf reads a NoteCut.
func CutOf(e *formats.Event) (Cut, bool) { return parse[Cut](e, NoteCut) }

// Script takes the place of the random draw. The zero Script injects nothing.
type Script struct {
	// Faults are injected at their places, whichever kinds the run has chosen.
	Faults []Call
	// Cuts are used in order. Any further cut loses all, unless RandomCuts has it drawn.
	Cuts []Cut
	// These keep the run's own draw of delays, errors and cuts, as far as it has those.
	RandomDelays, RandomErrors, RandomCuts bool
	// List has every call logged, up to MaxListed.
	List bool
}

// MaxListed bounds the calls without an error that are logged in one run.
const MaxListed = 1 << 16

// Add takes any event of a log, and keeps it if it is a fault or a cut.
func (s *Script) Add(e *formats.Event) {
	if c, ok := parse[Call](e, NoteFault); ok {
		s.Faults = append(s.Faults, c)
	} else if c, ok := CutOf(e); ok {
		s.Cuts = append(s.Cuts, c)
	}
}
