package storage

import (
	"fmt"
	"strings"
	"testing"
)

func TestARunNeedsEvidenceThatItsDataIsInTheFolder(t *testing.T) {
	for _, c := range []struct {
		evidence
		cuts, isVolume bool
		want           string
	}{
		{evidence{Changes: 9, DataBytes: 1 << 18}, true, true, "<nil>"},
		{evidence{Changes: 9, DataBytes: 1 << 12, Syncs: 9}, true, true, "not the volume's data"},
		{evidence{Changes: 9}, false, true, "not the volume's data"},
		{evidence{Reads: 9}, false, true, "<nil>"},
		{evidence{Reads: 9}, true, true, "never wrote"},
		{evidence{StrangersChanges: 9}, true, true, "did not start"},
		{evidence{Changes: 9}, true, false, "never synced"},
		{evidence{Changes: 9, Syncs: 1}, true, false, "<nil>"},
	} {
		if got := fmt.Sprint(c.lack(c.cuts, c.isVolume, 1<<20)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
