package formats

import (
	"bytes"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/stampede/stampede/formats/internal/jsonl"
)

func textSamples(tb testing.TB) map[string]string {
	tb.Helper()
	return map[string]string{
		"short form": shortSample, "long form": longSample(tb), "EDN": ednSample, "JSON": jsonSample, "text log": textLogSample,
		"counter": `{"op":"increment","value":1,"call":1,"return":2}` + "\n" + `{"op":"read","value":1,"call":3,"return":4}` + "\n",
		"keys":    `{"op":"cas","key":5,"expect":null,"value":1,"call":1,"return":2}` + "\n",
		"header":  `{"header":{"contract":"regular"}}` + "\n" + shortSample,
	}
}

func TestTextsReadTheSameHoweverTheyAreSaved(t *testing.T) {
	jsonExtra := `{"node":"n1","index":3,"seed":4,"Extra":{"op":["}",null,-1.5e300]},"`
	changes := map[string]func(string) string{
		"byte-order mark": func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string {
			encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		},
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"empty lines":     func(s string) string { return "\n \n" + strings.ReplaceAll(s, "\n", "\n\n\t\n") },
		"trailing space":  func(s string) string { return strings.ReplaceAll(s, "\n", " \n") },
		"no last newline": strings.TrimSpace,
		"upper case":      func(s string) string { return strings.ReplaceAll(strings.ToUpper(s), "NULL", "null") },
		"capitals": func(s string) string {
			return regexp.MustCompile(`[":][a-m,o-z]`).ReplaceAllStringFunc(s, strings.ToUpper)
		},
		"extra keys": func(s string) string {
			s = regexp.MustCompile(`(?m)^(\[?)\{"`).ReplaceAllString(s, "$1"+jsonExtra)
			return strings.ReplaceAll(s, "{:process", `{:index 3, :node "n1", "odd" [#inst "2016" \] ##Inf], :process`)
		},
	}
	for name, text := range textSamples(t) {
		want := outline(text, ReadOptions{})
		if strings.HasPrefix(want, "error") {
			t.Fatalf("%s: %s", name, want)
		}
		all := text
		for how, change := range changes {
			if got := outline(change(text), ReadOptions{IgnoreUnknownKeys: how == "extra keys"}); got != want {
				t.Errorf("%s with %s:\n got %s\nwant %s", name, how, got, want)
			}
		}
		for _, how := range []string{"extra keys", "upper case", "empty lines", "CRLF", "byte-order mark"} {
			all = changes[how](all)
		}
		if got := outline(all, ReadOptions{IgnoreUnknownKeys: true}); got != want {
			t.Errorf("%s with all changes:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestCarriageReturnsAloneAreNamed(t *testing.T) {
	for _, text := range []string{shortSample, longSample(t), textLogSample} {
		if got := outline(strings.ReplaceAll(text, "\n", "\r"), ReadOptions{}); !strings.Contains(got, "line 1: it ends with a carriage return") {
			t.Errorf("got %s", got)
		}
	}
}

func TestTextsReadTheSameFromASlowPipe(t *testing.T) {
	for name, text := range textSamples(t) {
		_, want, _ := readWhole(strings.NewReader(text), ReadOptions{})
		if _, got, err := readWhole(iotest.OneByteReader(strings.NewReader("\ufeff"+text)), ReadOptions{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %d events, error %v", name, len(got), err)
		}
	}
}

// FuzzTextReaders holds that whatever is accepted is well formed, and converts without loss.
func FuzzTextReaders(f *testing.F) {
	for _, text := range textSamples(f) {
		f.Add(text, uint8(0))
	}
	f.Add("0 :invoke :cas [7 [1 2]]\n1 :invoke :get nil\n1 :ok :get [\"k\" #{1.5 0x1f \\a}]", uint8(1))
	f.Add(`{"op":"read","count":2,"seen":[4,{"content":"mixed"},{"count":0,"value":1},{"count":0,"value":2}],"call":1,"return":2}`, uint8(2))
	f.Add(`{"op":"scan","generation":1,"seen":[1],"call":1,"return":2}`+"\n"+`{"op":"insert","attempt":1,"call":1,"outcome":"unknown"}`, uint8(4))
	f.Add(`{"header":{"paths":["a","b"],"device":{"used":true}}}`+"\n"+`{"op":"action","snapshot":1,"fenced":true,"call":1,"return":2}`+"\n"+
		`{"op":"read","snapshot":1,"path":1,"retry":true,"seen":[{"content":"base"}],"call":3,"return":4}`+"\n"+
		`{"op":"extents","count":2,"seen":[0,{"content":"unstated"}],"status":200,"text":"\ud83d\ude00\n","call":3,"return":4}`, uint8(0))
	models := []Model{"", ModelBlock, ModelCounter, ModelRegister, ModelCASRegister, ModelKV}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		header, want, err := readWhole(strings.NewReader(text), ReadOptions{Model: models[int(choice/2)%len(models)], IndependentKeys: choice%2 == 1})
		if err != nil {
			if message := err.Error(); len(message) > 1000 || strings.ContainsAny(message, "\x1b\r") {
				t.Fatalf("a message unfit for a terminal: %q", message)
			}
			return
		}
		if _, err := Pair(NewEventReader(header, want, true)); err != nil {
			t.Fatalf("the reader let through malformed events: %v", err)
		}
		if strings.ToValidUTF8(text, "") != text {
			return
		}
		long, err := convert(NewEventReader(header, want, true), NewJSONWriter)
		if errors.Is(err, jsonl.ErrNotUTF8) && strings.Contains(text, `\u`) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if _, got, err := readWhole(bytes.NewReader(long), ReadOptions{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\nerror %v\n got %+v\nwant %+v", long, err, got, want)
		}
	})
}
