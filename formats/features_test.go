package formats

import (
	"fmt"
	"strings"
	"testing"
)

func TestVersion2IsCheckedForForm(t *testing.T) {
	const (
		snapshot = `{"op":"action","kind":"snapshot","snapshot":1,"call":1,"return":2}` + "\n"
		read     = `{"op":"read","block":0,"call":3,"return":4,`
		extents  = `{"op":"extents","block":0,"count":2,"call":3,"return":4,`
		all      = `"features":["actions","snapshots","paths","base","extents"],"paths":["a","b"],"device":{"used":true}`
	)
	for _, c := range []struct{ header, lines, want string }{
		{all, snapshot + read + `"snapshot":1,"path":1,"retry":true,"seen":[{"content":"base","value":1}]}`, ""},
		{all, extents + `"seen":[0,{"content":"unstated"}]}`, ""},
		{`"features":["paths"]`, `{"op":"reopen","call":1,"return":2}`, ""},
		{`"features":["actions"],"model":"counter"`, `{"op":"crash","call":1,"return":2,"fenced":true}`, ""},
		{`"features":["time-travel"]`, read + `"value":0}`, `feature "time-travel"`},
		{`"features":["base"]`, read + `"value":0}`, "marked as used"},
		{`"snapshot_holds":"most"`, read + `"value":0}`, "snapshot_holds must be"},
		{`"model":"counter","features":["storage"]`, `{"op":"crash","call":1,"return":2}`, `lack "actions"`},
		{`"features":["extents"]`, snapshot, `lack "actions"`},
		{`"features":["extents"]`, `{"op":"reopen","call":1,"return":2}`, `lack "actions"`},
		{`"features":["actions"]`, snapshot, `lack "snapshots"`},
		{`"features":["actions"]`, read + `"path":1,"value":0}`, `lack "paths"`},
		{`"features":["actions"]`, read + `"seen":[{"content":"base"}]}`, `lack "base"`},
		{`"features":["actions"]`, extents + `"value":0}`, `lack "extents"`},
		{all, read + `"path":2,"value":0}`, "names 2 paths"},
		{all, read + `"snapshot":1,"value":0}`, "no action before it takes"},
		{all, snapshot + snapshot, "taken twice"},
		{all, `{"op":"action","kind":"snapshot","call":1,"return":2}`, "needs a number"},
		{all, snapshot + `{"op":"write","snapshot":1,"value":1,"call":3,"return":4}`, "action or read"},
		{all, read + `"seen":[{"content":"base","value":2}]}`, "0 for zeros, or else 1"},
		{all, read + `"seen":[{"content":"unstated"}]}`, "unknown kind"},
		{all, read + `"seen":[{"content":"mixed"},{"value":1,"count":0},{"content":"base","count":0}]}`, "a part is"},
		{all, extents + `"value":7}`, "zeros, unstated or undefined"},
		{all, extents + `"seen":[0]}`, "its extents hold 1"},
	} {
		_, _, err := readWhole(strings.NewReader(`{"header":{`+c.header+"}}\n"+c.lines), ReadOptions{})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\n%s\nwant %q, got %v", c.header, c.lines, c.want, err)
		}
	}
}

func TestShortFormAnnouncesWhatItUses(t *testing.T) {
	const read = `{"op":"read","call":3,"return":4,`
	for text, want := range map[string]string{
		`{"op":"action","call":1,"return":2}`:                                                           "block [actions] []",
		`{"op":"action","snapshot":1,"call":1,"return":2}` + "\n" + read + `"snapshot":1,"value":0}`:    "block [actions snapshots] []",
		`{"op":"reopen","path":1,"call":1,"return":2}`:                                                  "block [actions paths] []",
		`{"header":{"paths":["a","b"]}}` + "\n" + read + `"path":1,"value":0}`:                          "block [paths] []",
		read + `"seen":[{"content":"base"}]}`:                                                           "block [base] []",
		`{"op":"extents","value":0,"call":1,"return":2}`:                                                "block [extents] []",
		`{"op":"action","call":1,"return":2}` + "\n" + `{"op":"increment","key":1,"call":1,"return":2}`: "counter [actions] []",
		read + `"path":1,"snapshot":7,"value":0}`:                                                       "block [] [path snapshot]",
		read + `"path":"/dev/sdb","value":0}`:                                                           "block [] [path]",
	} {
		r, err := NewReader(strings.NewReader(text), ReadOptions{})
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got := fmt.Sprint(r.Header().Model, " ", r.Header().Features, IgnoredKeys(r)); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestStorageFaultsPermitACrash(t *testing.T) {
	for _, feature := range []Feature{FeatureStorage, FeatureActions} {
		h := Header{Model: ModelBlock, Features: []Feature{feature}}
		if _, err := Pair(NewEventReader(h, []Event{{Phase: Call, Op: Crash}}, true)); (err == nil) != (feature == FeatureStorage) {
			t.Errorf("with %s: %v", feature, err)
		}
	}
}
