package sql

import (
	"strings"
	"testing"

	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/spec"
)

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for want, o := range map[string]Options{
		"--action":                       {SQL: spec.SQL{Actions: []Action{"upsert"}}},
		"--isolation":                    {SQL: spec.SQL{Isolation: "serializable; DROP TABLE t"}},
		"--workers":                      {Workers: 1 << 20},
		"--unknown: it may not be empty": {SQL: spec.SQL{Unknown: []string{""}}},
		"with --autocommit":              {SQL: spec.SQL{Autocommit: true, Actions: []Action{SelectUpdate}}},
		"give --server or --crash-cmd":   {Crashes: 1},
		"--ops":                          {Ops: -1},
		"--not-committed: it may not":    {SQL: spec.SQL{NotCommitted: []string{" "}}},
		"seems to hold a DSN":            {SQL: spec.SQL{NotCommitted: []string{"--dsn=postgres://me:kumquat@db"}}},
	} {
		if _, err := resolve(o, recorder.Recorder{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", o, err, want)
		}
	}
}
