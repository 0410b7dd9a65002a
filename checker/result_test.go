package checker

import (
	"reflect"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

func TestAResultIsPublishedWhole(t *testing.T) {
	want := result.Result{
		Log: "a", Verdict: "b", Contract: "c", Model: "d", Ops: 1, Findings: []result.Finding{{Rule: "e"}}, Reasons: []string{"f"},
		Notes: []string{"g"}, NotTested: []string{"j"}, Engine: "h", Evidence: []result.Figure{{Count: 2}}, Header: formats.Header{Seed: 3}, Linearizable: "i",
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		if value.IsZero() {
			t.Errorf("this test does not set %s", field.Name)
		}
	}
	if got := published(want).internal(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
