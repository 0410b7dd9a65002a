package counter

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

var serializable = formats.Header{Model: formats.ModelCounter, Settings: formats.Settings{Isolation: "serializable"}}

var opNames = map[formats.Op]string{
	formats.Read: "read", formats.Increment: "increment", formats.Insert: "insert", formats.Scan: "scan",
	formats.Crash: "crash", formats.Recover: "recover", formats.Action: "action", formats.CAS: "cas",
}

// parse reads a history of one operation a line, such as
//
//	1-4 increment =2          from time 1 to 4, and returned 2
//	2-  increment +5          adds 5, and has no outcome
//	5-6 insert #7 fail 40001  attempt 7
//	7-8 scan 7:1 8:2          attempt 7 with number 1, and attempt 8 with number 2
//	8-9 cas key:3 nil>5       row 3 was absent, and now holds 5
//	8-9 read key:3 saw:5
func parse(t failer, history string) []formats.Operation {
	t.Helper()
	number := func(text string) uint64 {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			t.Fatalf("in the test's history: %v", err)
		}
		return uint64(n)
	}
	var ops []formats.Operation
	for line := range strings.Lines(strings.TrimSpace(history)) {
		words := strings.Fields(line)
		from, to, _ := strings.Cut(words[0], "-")
		call := formats.Event{Phase: formats.Call, Client: uint32(len(ops)), Detail: &formats.Detail{}}
		outcome := formats.Event{Phase: formats.OK, Detail: &formats.Detail{}}
		for op, name := range opNames {
			if name == words[1] {
				call.Op = op
			}
		}
		for _, word := range words[2:] {
			key, value, _ := strings.Cut(word, ":")
			switch {
			case word == "fail":
				outcome.Phase = formats.Fail
			case word == "unknown":
				outcome.Phase = formats.Unknown
			case word[0] == '=':
				outcome.Value, outcome.Flags = number(word[1:]), formats.HasValue
			case word[0] == '+' || word[0] == '#':
				call.Value, call.Flags = number(word[1:]), formats.HasValue
			case strings.Contains(word, ">"):
				call.Detail.Expect, call.Detail.Data, _ = strings.Cut(word, ">")
			case key == "saw":
				outcome.Detail.Data = value
			case key == "generation":
				call.Block = number(value)
			case key == "key":
				call.Detail.Key = value
			case key == "action":
				call.Detail.Text = value
			case key == "declared":
				outcome.Detail.Expect = value
			case key == "UPDATE" || key == "SELECT":
				outcome.Detail.Data = key + " " + value
			case value != "":
				outcome.Seen = append(outcome.Seen, formats.Run{Value: number(key), Other: number(value), Count: 1})
			default:
				outcome.Detail.Code = word
			}
		}
		// A time counts seconds.
		call.TimeNs = int64(number(from)) * 1e9
		op := formats.Operation{Call: call, CallRow: number(from)}
		if to != "" {
			outcome.TimeNs = int64(number(to)) * 1e9
			op.Outcome, op.OutcomeRow = outcome, number(to)
		}
		ops = append(ops, op)
	}
	return ops
}

func jobOf(open func() formats.Reader) result.Job {
	return result.Job{Log: open(), Reopen: func() (formats.Reader, error) { return open(), nil }, OnViolation: func() {}}
}

func tryDecide(h formats.Header, ops []formats.Operation) (result.Result, error) {
	return Decide(context.Background(), jobOf(func() formats.Reader { return formats.NewEventReader(h, formats.Events(ops), true) }))
}

func decide(t failer, h formats.Header, ops []formats.Operation) result.Result {
	t.Helper()
	r, err := tryDecide(h, ops)
	if err != nil {
		t.Fatalf("%v\n%s", err, show(ops))
	}
	return r
}

func rulesOf(r result.Result) []rule {
	var rules []rule
	for _, f := range r.Findings {
		rules = append(rules, rule(f.Rule))
	}
	return rules
}

// maxWitness is two accused operations, and a few increments of each of two outcomes; or one, and of three. A fault comes on top.
const maxWitness = 1 + 3*maxShown + 2

// checkWitnesses requires each witness to be small, and to break its rule by itself, also after a trip through JSON.
func checkWitnesses(t failer, h formats.Header, r result.Result) {
	t.Helper()
	for _, f := range r.Findings {
		text, err := json.Marshal(f.Witness)
		var witness []formats.Operation
		if err == nil {
			err = json.Unmarshal(text, &witness)
		}
		if err != nil {
			t.Fatalf("the witness of %s: %v", f.Rule, err)
		}
		if alone := rulesOf(decide(t, h, witness)); !slices.Contains(alone, rule(f.Rule)) || len(witness) > maxWitness {
			t.Fatalf("the witness of %s has %d operations, and by itself breaks %v:\n%s", f.Rule, len(witness), alone, show(witness))
		}
	}
}

func show(ops []formats.Operation) string {
	var b strings.Builder
	for _, op := range ops {
		line, err := json.Marshal(op)
		fmt.Fprintln(&b, string(line), err)
	}
	return b.String()
}
