package replaylog

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
)

const labelKey = "replay"

// Label is what a replay keeps in the Detail of a request's call.
type Label struct {
	// Place says which copy of a round the request belongs to.
	Place int `json:"place,omitempty"`
	// Faults count their calls from the moment that the request is sent, so they stay
	// in place when other requests are dropped. They lapse once nothing is in flight.
	Faults []faultlog.Call `json:"faults,omitempty"`
}

// LabelOf is the zero Label for a call that has none.
func LabelOf(call *formats.Event) (l Label) {
	if call.Detail == nil || call.Detail.Key != labelKey || json.Unmarshal([]byte(call.Detail.Data), &l) != nil {
		return Label{}
	}
	return l
}

// Detail is nil for the zero Label.
func (l Label) Detail() *formats.Detail {
	if l.Place == 0 && len(l.Faults) == 0 {
		return nil
	}
	data, _ := json.Marshal(l) // Numbers and strings always have a form.
	return &formats.Detail{Key: labelKey, Data: string(data), Text: l.String()}
}

// String describes the faults.
func (l Label) String() string {
	var parts []string
	for _, f := range l.Faults {
		effect := "fails with " + string(f.Fault)
		switch f.Fault {
		case faultlog.Delay:
			effect = fmt.Sprint("is delayed by ", f.Before+f.After)
		case faultlog.ShortWrite:
			effect = "ends early"
		case faultlog.Writeback:
			effect = "fails, and its data is never written back"
		default:
		}
		parts = append(parts, fmt.Sprintf("%s number %d below the server %s", f.Op, f.Nth, effect))
	}
	return strings.Join(parts, "; ")
}
