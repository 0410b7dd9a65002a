package injected

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
)

// maxLinkFaults are named in one finding.
const maxLinkFaults = 6

// NoteLinks adds to each finding the faults of links that began during a request of its witness, or else the last before its end.
func NoteLinks(ctx context.Context, open reread.Open, h formats.Header, findings []result.Finding) error {
	if len(h.Settings.Links) == 0 {
		return nil
	}
	log, err := open()
	if err != nil {
		return err
	}
	defer log.Close()
	during, before := make([][]string, len(findings)), make([]string, len(findings))
	err = reread.Events(ctx, log, func(e *formats.Event, _ uint64) error {
		call, ok := faultlog.CallOf(e)
		if !ok || !strings.HasPrefix(call.File, "link ") {
			return nil
		}
		at := time.Unix(0, call.UnixNs)
		atNs := int64(at.Sub(h.Started))
		words := fmt.Sprintf("%s on a %s of %s at %s", describe.Value(string(call.Fault)), describe.Value(string(call.Op)), describe.Value(call.File), at.UTC().Format("15:04:05.000000"))
		for i, f := range findings {
			ended := func(op formats.Operation) bool { return op.Outcome.Phase != 0 && op.Outcome.TimeNs < atNs }
			switch {
			case slices.ContainsFunc(f.Witness, func(op formats.Operation) bool { return op.Call.TimeNs <= atNs && !ended(op) }):
				during[i] = append(during[i][max(len(during[i])+1-maxLinkFaults, 0):], words)
			case slices.ContainsFunc(f.Witness, func(op formats.Operation) bool { return !ended(op) }):
				before[i] = words
			}
		}
		return nil
	})
	for i := range findings {
		if len(during[i]) > 0 {
			findings[i].Notes = append(findings[i].Notes, "injected while these requests were in flight: "+strings.Join(during[i], "; "))
		} else if before[i] != "" {
			findings[i].Notes = append(findings[i].Notes, "no link failed during these requests; the last fault before was "+before[i])
		}
	}
	return err
}
