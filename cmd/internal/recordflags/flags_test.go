package recordflags

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/spec"
)

func TestTheEnvironmentOnlySetsDefaults(t *testing.T) {
	parse := func(args string) (r spec.Run, err error) {
		cmd := &cobra.Command{}
		Bind(cmd, &r, spec.Record)
		err = errors.Join(cmd.ParseFlags(strings.Fields(args)), ApplyEnvironment(cmd.Flags(), &r))
		return r, err
	}
	t.Setenv("UBLK_LINZ_OPS", " 500 ")
	for args, want := range map[string]int64{"": 500, "--ops 9": 9, "--duration 1s": 0} {
		if r, err := parse(args); err != nil || r.Ops != want {
			t.Errorf("%q: %d operations, %v", args, r.Ops, err)
		}
	}
	t.Setenv("UBLK_LINZ_OPS", "many")
	if _, err := parse(""); err == nil || !strings.Contains(err.Error(), "UBLK_LINZ_OPS") {
		t.Error(err)
	}
}
