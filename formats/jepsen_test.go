package formats

import (
	"errors"
	"strings"
	"testing"
)

// One history, in each of Jepsen's forms.
const (
	ednSample = `[{:process 0, :type :invoke, :f :write, :value 1, :time 90}
 ; The clock ran backwards.
 {:process 1, :type :invoke, :f :cas, :value [1 2], :time 10}
 {:process :nemesis, :type :info, :f :start, :value {"n1" #{"n2"}}}
 {:process 0, :type :ok, :f :write, :value 1}
 {:process 1, :type :info, :f :cas, :value :timed-out, :error #object[java.lang.Error 0x1f "lost"]}
 {:process 0, :type :invoke, :f :read, :value 9}
 {:process 0, :type :ok, :f :read, :value 2}]
`
	jsonSample = `[{"process":0,"type":"invoke","f":"write","value":1},
{"process":1,"type":"invoke","f":"cas","value":[1,2]},
{"process":"nemesis","type":"info","f":"start","value":null},
{"process":0,"type":"ok","f":"write","value":1},
{"process":1,"type":"info","f":"cas","value":[1,2]},
{"process":0,"type":"invoke","f":"read","value":null},
{"process":0,"type":"ok","f":"read","value":2}]
`
	textLogSample = "INFO  jepsen.util - 0\t:invoke\t:write\t1\n" +
		"INFO  jepsen.util - 1\t:invoke\t:cas\t[1 2]\n" +
		"INFO  jepsen.util - :nemesis\t:info\t:start\tCut off {:n1 \n" +
		"INFO  jepsen.util - 0\t:ok\t:write\t1\n" +
		"INFO  jepsen.util - 1\t:info\t:cas\t[1 2]\t:timed-out\n" +
		"INFO  jepsen.util - 0   :invoke :read   nil\n" +
		"INFO  jepsen.util - 0   :ok     :read   2\n"
)

func TestJepsenFormsAgree(t *testing.T) {
	const want = "cas-register; write by 0 1; cas by 1 1 2; note 0; ok 0; unknown 1; read by 0; ok 2 2"
	bare := strings.TrimSuffix(ednSample[1:], "]\n")
	for _, text := range []string{
		ednSample, bare, "(" + bare + ")", "#_{:a 1} " + strings.ReplaceAll(bare, "{:process", "#jepsen.history.Op{:process"),
		jsonSample, strings.ReplaceAll(strings.TrimSuffix(jsonSample[1:], "]\n"), "},\n", "}\n"),
		strings.NewReplacer("[{", "[\n {\n", `,"`, ",\n  \"").Replace(jsonSample),
		textLogSample, strings.ReplaceAll(textLogSample, "INFO  jepsen.util - ", ""),
		strings.ReplaceAll(textLogSample, "INFO  jepsen.util - ", "2016-03-01 10:00:00,123{GMT}\tINFO\t[jepsen worker 4] jepsen.util: "),
	} {
		if got := outline(text, ReadOptions{}); got != want {
			t.Errorf("%s\n got %s", text, got)
		}
	}
}

func TestJepsenModels(t *testing.T) {
	for _, c := range []struct {
		options    ReadOptions
		text, want string
	}{
		{ReadOptions{}, "0 :invoke :read nil\n0 :ok :read 3\n1 :invoke :add 5", "counter; read by 0; ok 0 3; increment by 1 5"},
		{ReadOptions{}, `{:process 0 :type :invoke :f :append :key "k" :value "a b"}`, `kv; append by 0 "k" "a b"`},
		{ReadOptions{Model: "CAS-Register"}, "0 :invoke :write {:b 2N, :a #{3 1.0}}", "cas-register; write by 0 {:a #{1 3}, :b 2}"},
		{ReadOptions{IndependentKeys: true}, "0 :invoke :cas [7 [1 2]]\n1 :invoke :read nil\n1 :ok :read [8 nil]",
			"cas-register; cas by 0 7 1 2; read by 1 8; ok 1 nil"},
		{ReadOptions{}, "0 :invoke :write nil\n0 :ok :write 4\n0 :invoke :write 5\n0 :ok :write nil", "register; write by 0 4; ok 0; write by 0 5; ok 1"},
		{ReadOptions{}, "0 :invoke :write nil\n0 :info :write :timed-out", "register; write by 0 nil; unknown 0"},
		{ReadOptions{}, "0 :invoke :cas [nil 2]\n0 :ok :cas [1 2]\n0 :invoke :cas nil\n0 :ok :cas [2 3]", "cas-register; cas by 0 1 2; ok 0; cas by 0 2 3; ok 1"},
		{ReadOptions{}, "0 :invoke :add nil\n0 :ok :add 3\n0 :invoke :add nil\n0 :fail :add nil", "counter; increment by 0 3; ok 0; increment by 0; fail 1"},
		{ReadOptions{IndependentKeys: true}, "0 :invoke :write [:k nil]\n0 :ok :write [:k 4]", "register; write by 0 :k 4; ok 0"},
		{ReadOptions{}, "INFO  jepsen.core - Worker 0 starting\n0 :invoke :write 1", "register; note 0; write by 0 1"},
	} {
		if got := outline(c.text, c.options); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestJepsenMistakesNameTheirPosition(t *testing.T) {
	const write = "{:process 0 :type :invoke :f :write :value 1}\n"
	for text, want := range map[string]string{
		`[{"op":"zero","call":1,"return":2}]`:                                       "line 1: this is an operation of Stampede's JSON Lines",
		write + write:                                                               "line 2: process 0 invokes an operation before",
		write + "{:process 1 :type :ok :f :write :value 1}":                         "line 2: process 1 completes an operation that it has not",
		write + "{:process 0 :type :ok :f :read :value 1}":                          "line 2: process 0 completes :read, but invoked a write",
		write + "{:process 0 :type :ok :f :write :value 2}":                         `line 2: the write was invoked with "1", but completes with "2"`,
		write + "{:process 1 :type :invoke :f :read :k 3}":                          `line 2: "k" would be ignored, and "key" is missing`,
		"{:index 3 " + write[1:] + "{:index 2 :process 1 :type :invoke :f :read}":   "line 2: :index runs backwards, from 3 to 2",
		"{:key 1 " + write[1:] + "{:key 2 :process 0 :type :ok :f :write :value 1}": `line 2: the write was invoked on key "1", but completes on key "2"`,
		"0 :invoke :cas [1 2]\n0 :ok :cas [3 2]":                                    `line 2: the cas was invoked with "1", but completes with "3"`,
		"0 :invoke :cas nil":                                                        "entry 1: the cas may have taken effect, but its value is nil",
		write + "{:process 0 :type :done :f :write}":                                "line 2: the type must be",
		write + "   {:process 1 :type :invoke :f :txn :value []}":                   "line 2, column 4: no model has the function :txn",
		write + "{:process 1 :type :invoke :f :add :value 1}":                       "line 2: the function :add belongs to the counter model",
		write + "{:process 1 :type :invoke :f :cas :value 1}":                       "line 2: a cas needs [old new]",
		write + "{:process 1 :type :invoke :f :read :value [1 nil]}":                "line 2: the value [1 nil] looks like [key value]: pass --independent-keys",
		write + "{:process 1 :f :read}":                                             `line 2: not an entry of a Jepsen history: "type" is missing`,
		write + "{:process 1\n :type ]}":                                            "line 3, column 8: unexpected ']'",
		write + "{:process 1":                                                       "line 2: the file ends inside this entry",
		"[" + write + "] 7":                                                         "line 2, column 3: more follows",
		"0 :invoke :read nil\n0 :ok :read":                                          "line 2: the read succeeded, but has no value",
		"0 :invoke :read nil\n0 :ok :read a b":                                      `line 2: "b" follows the value`,
		"0 :invoke :read nil\n\nINFO  jepsen.util - 0 :oops :read":                  `line 3: "INFO  jepsen.util - 0 :oops :read" is not part of`,
		"0 :invoke :read nil\n0 :ok :read :x\n0 :invoke :add 1":                     "entry 2: a counter's read returns a whole number",
	} {
		if got := outline(text, ReadOptions{}); !strings.HasPrefix(got, "error: "+want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestUnclosedHistoryIsCut(t *testing.T) {
	_, events, err := readWhole(strings.NewReader(strings.TrimSuffix(ednSample, "]\n")), ReadOptions{})
	if len(events) != 7 || !errors.Is(err, ErrCut) {
		t.Fatalf("%d events, error %v", len(events), err)
	}
}

// A history of several windows has entries and comments that lie across their edges.
func TestLongJepsenHistoryLosesNoEntry(t *testing.T) {
	const pairs = 4500
	pair := `{:process 0 :type :invoke :f :write :value "` + strings.Repeat("x", 1000) + "\"} ;" + strings.Repeat("{", 1000) +
		"\n{:process 0 :type :ok :f :write}\n"
	text := strings.Repeat(pair, pairs)
	if _, events, err := readWhole(strings.NewReader(text), ReadOptions{}); err != nil || len(events) != 2*pairs {
		t.Fatalf("%d events, error %v", len(events), err)
	}
	if got := outline(text+"7", ReadOptions{}); !strings.HasPrefix(got, "error: line 9001: ") {
		t.Fatalf("got %.80s", got)
	}
}
