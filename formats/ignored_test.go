package formats

import (
	"fmt"
	"strings"
	"testing"
)

// ignoredIn reads a text to its end, and gives its ignored keys or its error.
func ignoredIn(text string) string {
	r, err := NewReader(strings.NewReader(text), ReadOptions{})
	if err == nil {
		defer r.Close()
		_, err = Pair(r)
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(IgnoredKeys(r))
}

func TestFailureUnderAnotherNameIsRefused(t *testing.T) {
	const line = `{"op":"write","block":0,"count":1,"value":2,"call":3,"return":4,`
	for _, other := range []string{`"error":"broken pipe"`, `"code":"EIO"`, `"Err":{"errno":5}`, `"result":0`, `"ok":true`, `"acked":null`, `"geglückt":false`} {
		if got := ignoredIn(shortSample + line + other + "}"); !strings.HasPrefix(got, "line 4: ") || !strings.Contains(got, `"outcome" is missing`) {
			t.Errorf("%s: got %s", other, got)
		}
		if got := ignoredIn(line + other + `,"outcome":"unknown"}`); !strings.HasPrefix(got, "[") {
			t.Errorf("%s, with an outcome: got %s", other, got)
		}
	}
	for _, none := range []string{`"error":null`, `"error":""`} {
		if got := ignoredIn(line + none + "}"); got != "[]" {
			t.Errorf("%s: got %s", none, got)
		}
	}
}

func TestIgnoredKeysAreNamedOrRefused(t *testing.T) {
	const (
		times = `"outcome":"ok","call":1,"return":2}`
		long  = `{"form":"long","header":{"model":"%s"}}` + "\n" + `{"event":"call","id":0,"time":1,"op":"write","value":1%s}` + "\n" + `{"event":"end","rows":1}`
	)
	for text, want := range map[string]string{
		shortSample: "[]",
		ednSample:   "[time]",
		`{:process 0 :type :invoke :f :read :index 0 :time 1 :node "n1"}`:            "[node]",
		`{"op":"write","block":0,"count":1,"value":1,"Host":"a","amount":2,` + times: "[host amount]",
		`{"op":"write","block":1,"lba":8,"count":1,"len":4096,"value":1,` + times:    "[lba len]",
		`{"op":"put","key":1,"size":9,"value":1,` + times:                            "[size]",
		`{"op":"flush","offset":0,` + times:                                          "[offset]",
		fmt.Sprintf(long, "block", `,"block":0,"count":1,"host":"a"`):                "[host]",
		`{"op":"write","sector":8,"value":1,` + times:                                `line 1: "sector" would be ignored, and "block" is missing`,
		`{"op":"zero","blockNo":8,` + times:                                          `line 1: "blockno" would be ignored, and "block" is missing`,
		`{"op":"discard","block":8,"num_blocks":2,` + times:                          `line 1: "num_blocks" would be ignored, and "count" is missing`,
		`{"op":"cas","key":1,"value":[1,2],"result":0,"call":1,"return":2}`:          `line 1: "result" would be ignored, and "outcome" is missing`,
		`{"op":"increment","key":1,"by":2,` + times:                                  `line 1: "by" would be ignored, and "amount" is missing`,
		`{"op":"increment","counter":"a",` + times:                                   `line 1: "counter" would be ignored, and "key" is missing`,
		`{"op":"cas","register":"a","value":[1,2],` + times:                          `line 1: "register" would be ignored, and "key" is missing`,
		fmt.Sprintf(long, "block", `,"offset":8`):                                    `line 2: "offset" would be ignored, and "block" is missing`,
		fmt.Sprintf(long, "register", ""):                                            `line 2: the long form has a register's value in "data"`,
	} {
		if got := ignoredIn(text); !strings.HasPrefix(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestMistypedSettingsAreRefused(t *testing.T) {
	for header, want := range map[string]string{
		`{"user":"me","model":"block","contract":"regular","device":{"model":"X1","used":false,"write_cache":false},"settings":{"site":"lab"}}`: "[user model]",
		`{"contrat":"regular"}`:   "a misspelling",
		`{},"contract":"regular"`: `put it inside "header"`,
		`{"used":true}`:           `"model" is missing`,
		`{"model":"block","contract":"regular","disk":{"used":true}}`: `"device" is missing`,
		`{"device":{"cache":true}}`:                                   `"write_cache" is missing`,
		`{"model":"kv","initial":"5"}`:                                `"settings" is missing`,
		`{"settings":{"start":"5"}}`:                                  `"initial" is missing`,
		`{"settings":{"isolation":"serialisable"}}`:                   `misspelling of "serializable"`,
		`{"model":"block","settings":{"initial":"5"}}`:                `would ignore "initial"`,
	} {
		if got := ignoredIn(`{"header":` + header + "}\n" + shortSample); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", header, got, want)
		}
	}
	stored, err := convert(NewEventReader(Header{Model: ModelKV, Settings: Settings{Facts: map[string]string{"initail": "5"}}}, nil, true), NewLogWriter)
	if got := ignoredIn(string(stored)); err != nil || !strings.Contains(got, `"initial" is missing`) {
		t.Errorf("in a compressed log: %s, error %v", got, err)
	}
}

func TestInitialValueIsNeverPassedOver(t *testing.T) {
	h, _, err := readWhole(strings.NewReader(`{"header":{"settings":{"Initial":"5.0"}}}`+"\n"+`{"op":"read","value":5,"call":1,"return":2}`), ReadOptions{})
	if err != nil || h.Model != ModelRegister || h.Settings.Initial != "5" {
		t.Fatalf("got %+v, error %v", h, err)
	}
}

func TestStringsAreEqualOnlyIfTheyAreTheSame(t *testing.T) {
	read := func(value string) string {
		return outline(`{"op":"put","value":"`+value+`","call":1,"return":2}`, ReadOptions{Model: ModelKV})
	}
	met := map[string]string{}
	for _, spellings := range [][]string{
		{`\ud800`, `\uD800`}, {`\udfff`}, {`\ufffd`, "\ufffd"}, {`\ud83d\ude00`, "😀"}, {`\ude00\ud83d`}, {`\ud83d\u0041`, `\ud83dA`},
		{"\xfe\\n"}, {"\xff\\n"}, {`\"\\\/\b\f\n\r\t`, `\u0022\u005c/\u0008\u000c\u000a\u000d\u0009`},
	} {
		got := read(spellings[0])
		if other, same := met[got]; same || got != read(spellings[len(spellings)-1]) || strings.HasPrefix(got, "error") {
			t.Errorf("%q reads as %s, and so does %q", spellings, got, other)
		}
		met[got] = spellings[0]
	}
}
