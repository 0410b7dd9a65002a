package checker

import (
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
)

func TestAPassSaysWhatWasNotTested(t *testing.T) {
	const all = "zeroes discards flushes fua_writes "
	for _, c := range []struct{ figures, settings, want string }{
		{all + "crashes", "server=s storage=d", ""},
		{all + "crashes", "server=s storage=d storage_faults=delay,power", ""},
		{all + "crashes", "server=s storage=d storage_faults=errors", "power loss, since killing the server left the page cache alive (see --storage)"},
		{all + "crashes", "server=s", "power loss, since killing the server left the page cache alive (see --storage)"},
		{all + "crashes", "crash_cmd=c", "power loss, unless --crash-cmd cut the power: killing a server leaves the page cache alive (see --storage)"},
		{all, "server=s", "durability, since nothing crashed (see --crashes)"},
		{"crashes", "max_io_bytes=1 skip=zero,extents", "writes of zeros and allocation map queries, which --skip left out; " +
			"flushes, which the run never sent; discards and FUA writes, which the target does not offer"},
		{"crashes flushes fua_writes", "", "writes of zeros and discards, which the run never sent"},
	} {
		r := Result{Header: formats.Header{Model: formats.ModelBlock, RunID: "1", Device: formats.Device{WriteCache: true}}}
		for name := range strings.FieldsSeq(c.figures) {
			r.Evidence = append(r.Evidence, Figure{Name: name, Count: 1})
		}
		for setting := range strings.FieldsSeq(c.settings) {
			name, value, _ := strings.Cut(setting, "=")
			r.Header.Settings.Set(name, value)
		}
		if got := strings.Join(notTested(r), "; "); got != c.want {
			t.Errorf("with %s and %s: got %q, want %q", c.figures, c.settings, got, c.want)
		}
	}
}

func TestAPassNamesTheDataAndSpaceThatItLacked(t *testing.T) {
	r := Result{Header: formats.Header{Model: formats.ModelBlock, RunID: "run", Workload: "mixed", Target: "/dev/x", Device: formats.Device{SizeBytes: 1 << 30}}}
	r.Header.Settings.Storage = "data"
	lacked := strings.Join(notTested(r), "; ")
	for _, name := range []string{"duplicate_writes", "compressible_writes", "grown_bytes", "errors_enospc"} {
		r.Evidence = append(r.Evidence, Figure{Name: name, Count: 1})
	}
	r.Header.Device.SizeBytes += 12 << 10
	r.Header.Settings.IO, r.Header.Settings.StorageFaults = "buffered", []string{"writeback"}
	had := strings.Join(notTested(r), "; ")
	for _, words := range []string{"repeats", "compresses", "grows", "out of space", "round size", "buffered"} {
		if !strings.Contains(lacked, words) || strings.Contains(had, words) {
			t.Errorf("%q must be in %q, and not in %q", words, lacked, had)
		}
	}
}
