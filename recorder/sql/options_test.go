package sql

import (
	"strings"
	"testing"
)

func TestOptionsAreSpelledOutAsACommand(t *testing.T) {
	o, err := Options{
		DSN: "password=kumquat", Actions: []Action{"UPDATE", " insert_select", Update}, Isolation: "Read Committed",
		NoReturning: true, NotCommitted: []string{"OC000"},
	}.resolve()
	want := "stampede sql --dsn TARGET --action update,insert-select --workers 8 --isolation read-committed --duration 10s --no-returning --not-committed OC000"
	if got := strings.Join(o.command("TARGET"), " "); err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for want, o := range map[string]Options{
		"--action":                     {Actions: []Action{"upsert"}},
		"--isolation":                  {Isolation: "serializable; DROP TABLE t"},
		"--workers":                    {Workers: maxWorkers + 1},
		"an empty --unknown":           {Unknown: []string{""}},
		"with --autocommit":            {Autocommit: true, Actions: []Action{SelectUpdate}},
		"give --server or --crash-cmd": {Crashes: 1},
		"--ops":                        {Ops: -1},
		"an empty --not-committed":     {NotCommitted: []string{" "}},
		"seems to hold a DSN":          {NotCommitted: []string{"--dsn=postgres://me:kumquat@db"}},
	} {
		if _, err := o.resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", o, err, want)
		}
	}
}
