package block

import "github.com/stampede/stampede/formats"

// volumeOnly shows a log without what the rules do not judge, which only weakens them.
type volumeOnly struct {
	formats.Reader
	reopened bool
	hidden   map[uint64]bool
	events   []formats.Event
	runs     []formats.Run
}

func onlyVolume(log formats.Reader) formats.Reader {
	if len(log.Header().Features) == 0 {
		return log
	}
	return &volumeOnly{Reader: log, hidden: map[uint64]bool{}}
}

func (v *volumeOnly) Next() ([]formats.Event, error) {
	events, err := v.Reader.Next()
	v.events, v.runs = append(v.events[:0], events...), v.runs[:0]
	for i := range v.events {
		e := &v.events[i]
		v.reopened = v.reopened || e.Op == formats.Reopen
		if e.Phase == formats.Call && (e.Op >= formats.Action || e.Snapshot != 0 || e.Op == formats.Flush && (v.reopened || len(v.Header().Paths) > 1)) {
			v.hidden[e.ID], e.Phase = true, formats.Note
		} else if e.Phase != formats.Note && v.hidden[e.ID] {
			delete(v.hidden, e.ID)
			e.Phase = formats.Note
		}
		first := len(v.runs)
		for _, run := range e.Seen {
			if run.Content == formats.Base {
				if run.Content = formats.Garbage; run.Value == 0 {
					run.Content = formats.Stamped
				}
			}
			v.runs = append(v.runs, run)
		}
		e.Seen = v.runs[first:]
	}
	return v.events, err
}
