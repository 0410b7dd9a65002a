package formats

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestSettingsKeepTheirStoredForm(t *testing.T) {
	for stored, want := range map[string]Settings{
		`{"duration":"1m0s","length_bytes":"4096","rounds":"3"}`:        {Duration: time.Minute, LengthBytes: 4096, Rounds: 3},
		`{"flush":"none","guest":"true","skip":"zero,fua"}`:             {NoFlush: true, Guest: true, Skip: []string{"zero", "fua"}},
		`{"disks":"512,1024","link_1":"a=b,c","link_faults":"cut"}`:     {DiskBytes: []int64{512, 1024}, Links: []string{"a=b,c"}, LinkFaults: []string{"cut"}},
		`{"plan":"qemu/qcow2","var_CLUSTER":"4k"}`:                      {Plan: "qemu/qcow2", Variables: map[string]string{"CLUSTER": "4k"}},
		`{"during_2":"x","flush":"often","nbd":"simple","ops":"a lot"}`: {Facts: map[string]string{"during_2": "x", "flush": "often", "nbd": "simple", "ops": "a lot"}},
	} {
		var got Settings
		if err := json.Unmarshal([]byte(stored), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v, error %v", stored, got, err)
		}
		if again, err := json.Marshal(want); err != nil || string(again) != stored {
			t.Errorf("%s is written as %s, error %v", stored, again, err)
		}
	}
}

func TestManyCommandsKeepTheirOrder(t *testing.T) {
	want := Settings{During: strings.Split("a b c d e f g h i j k", " ")}
	stored, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got Settings
	if err := json.Unmarshal(stored, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s reads as %+v, error %v", stored, got, err)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(`{"during_1":"a","var_X":"","disks":"1,2","Idle":"1s","flush":"none","skip":",a","rounds":"x"}`)
	f.Fuzz(func(t *testing.T, stored string) {
		var first, second Settings
		if json.Unmarshal([]byte(stored), &first) != nil {
			return
		}
		again, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(again, &second); err != nil {
			t.Errorf("%s is written as %s, which does not read: %v", stored, again, err)
		}
	})
}
