// Package cprogram writes a reduced run as one C file, for a maintainer who has no Stampede.
package cprogram

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/formats"
)

//go:embed program.c.tmpl
var source string

var program = template.Must(template.New("").Funcs(template.FuncMap{"comment": comment}).Parse(source))

const (
	// maxRequests is far more than anyone would read.
	maxRequests = 200
	// Shorter gaps than minPause are left to chance, as in a replay.
	minPause = time.Millisecond
)

// rules are those that the program can judge by itself.
var rules = []string{"lost", "stale", "torn", "misdirected", "corrupt", "unstable"}

var opNames = map[formats.Op]string{formats.Read: "READ", formats.Write: "WRITE", formats.Zero: "ZERO", formats.Discard: "DISCARD", formats.Flush: "FLUSH"}

type facts struct {
	Rule, Target, Server  string
	Steps                 []string
	Requests, Connections int
	EndBytes, Stride      int64
	// ChecksRest and ChecksUnwritten are off where the run's own check waived them.
	ChecksRest, ChecksUnwritten bool
}

// Source returns the program for a run that breaks a rule when checked with o, or says what it cannot express.
func Source(run reducer.Run, rule string, o checker.Options) ([]byte, error) {
	requests := run.Requests()
	if err := expressible(requests, rule); err != nil {
		return nil, fmt.Errorf("a C program cannot express this run: %w", err)
	}
	h := run.Header
	f := facts{
		Rule: rule, Target: h.Target, Server: h.Settings.Server, Requests: len(requests), Stride: run.Stride(0),
		ChecksRest: !o.AllowUnstable, ChecksUnwritten: !o.AllowUnzeroed,
	}
	var (
		connections []uint32
		lastCall    time.Duration
	)
	for _, e := range formats.Events(requests) {
		if e.Phase != formats.Call {
			f.Steps = append(f.Steps, fmt.Sprintf("finish(%d);", e.ID))
			continue
		}
		if gap := time.Duration(e.TimeNs) - lastCall; !run.Recipe.Unpaced && e.ID > 0 && gap >= minPause {
			f.Steps = append(f.Steps, fmt.Sprintf("usleep(%d);", min(gap, time.Minute).Microseconds()))
		}
		lastCall = time.Duration(e.TimeNs)
		connection := e.Client % uint32(max(h.Device.Connections, 1))
		if !slices.Contains(connections, connection) {
			connections = append(connections, connection)
		}
		offset, length := int64(e.Block)*h.Device.BlockBytes, int64(e.Count)*h.Device.BlockBytes
		f.EndBytes = max(f.EndBytes, offset+length)
		f.Steps = append(f.Steps, fmt.Sprintf("start(%d, %s, %#x, %d, %s, %d);", e.ID, opNames[e.Op], offset, length, flags(e), slices.Index(connections, connection)))
	}
	f.Connections = len(connections)
	var text bytes.Buffer
	err := program.Execute(&text, f)
	return text.Bytes(), err
}

func flags(call formats.Event) string {
	var names []string
	if call.Flags&formats.FUA != 0 {
		names = append(names, "FUA")
	}
	if call.Flags&formats.NoUnmap != 0 {
		names = append(names, "NO_HOLE")
	}
	if call.Op == formats.Write && call.Value == 0 {
		names = append(names, "BLANK")
	}
	if len(names) == 0 {
		return "0"
	}
	return strings.Join(names, " | ")
}

func expressible(requests []formats.Operation, rule string) error {
	for _, op := range requests {
		switch call := op.Call; {
		case call.Op == formats.Crash:
			return errors.New("it needs an action, a crash")
		case call.Op == formats.Action && call.Detail != nil:
			return fmt.Errorf("it needs an action of the kind %.40q", call.Detail.Key)
		case call.Op == formats.Extents:
			return errors.New("it asks the allocation map (extents)")
		case call.Path != requests[0].Call.Path:
			return errors.New("it takes several paths")
		case opNames[call.Op] == "":
			return errors.New("it needs an action")
		}
	}
	switch {
	case !slices.Contains(rules, rule):
		return fmt.Errorf("the rule %s needs more than the requests to judge", rule)
	case len(requests) > maxRequests:
		return fmt.Errorf("it has %d requests, and a program takes %d: reduce it for longer", len(requests), maxRequests)
	}
	return nil
}

// comment quotes a text so that it can neither end a C comment, open one, nor form a trigraph.
func comment(text string) string {
	return strings.NewReplacer("*", `\x2a`, "??", `?\x3f`).Replace(strconv.QuoteToASCII(fmt.Sprintf("%.300s", text)))
}
