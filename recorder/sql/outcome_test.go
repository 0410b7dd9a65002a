package sql

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/secret"
)

func TestOnlyProofMakesAFailure(t *testing.T) {
	c := classifier{password: secret.Values{"1"}, notCommitted: []string{"oc000", "Please Retry", "23505"}}
	reply := func(code, message string) error {
		return fmt.Errorf("wrapped: %w", &pgconn.PgError{Code: code, Message: message})
	}
	for _, test := range []struct {
		err  error
		want formats.Phase
	}{
		{reply("40001", ""), formats.Fail},
		{reply("40P01", ""), formats.Fail},
		{reply("OC000", ""), formats.Fail},
		{reply("XX000", "conflict; please retry"), formats.Fail},
		{reply("40003", ""), formats.Unknown},
		{reply("40000", ""), formats.Unknown},
		{reply("57014", ""), formats.Unknown},
		{reply("57P01", ""), formats.Unknown},
		{reply("57P02", ""), formats.Unknown},
		{reply("08006", ""), formats.Unknown},
		{reply("XX000", "at position 23505"), formats.Unknown},
		{reply("", ""), formats.Unknown},
		{io.ErrUnexpectedEOF, formats.Unknown},
		{context.DeadlineExceeded, formats.Unknown},
		{fmt.Errorf("please retry: %w", pgconn.ErrConnClosed), formats.Unknown},
	} {
		if got := c.outcome(test.err, commitSent); got.Phase != test.want || got.Detail.Code != sqlstate(test.err) {
			t.Errorf("%v after COMMIT gives phase %d and the code %q, want phase %d", test.err, got.Phase, got.Detail.Code, test.want)
		}
		if got := c.outcome(test.err, beforeCommit); got.Phase != formats.Fail {
			t.Errorf("%v before COMMIT gives phase %d", test.err, got.Phase)
		}
	}
}

func TestTheMoreExactDeclarationWins(t *testing.T) {
	c := classifier{notCommitted: []string{"restart read", "OC000", "AB123"}, unknown: []string{"xx000", "timed out", "AB123", "40001"}}
	for reply, want := range map[pgconn.PgError]formats.Phase{
		{Code: "XX000"}: formats.Unknown,
		{Code: "XX000", Message: "Restart read required"}: formats.Fail,
		{Code: "OC000"}:                       formats.Fail,
		{Code: "OC000", Message: "timed out"}: formats.Unknown,
		{Code: "AB123"}:                       formats.Unknown,
		{Code: "40001"}:                       formats.Unknown,
	} {
		if got := c.outcome(&reply, commitSent); got.Phase != want || got.Detail.Expect == "" || c.lasting(&reply) {
			t.Errorf("%v gives phase %d, for the entry %q", &reply, got.Phase, got.Detail.Expect)
		}
	}
}

func TestAServersTextIsMaskedAndBounded(t *testing.T) {
	got := classifier{password: secret.Values{"kum\tquat"}}.clean("bad kum\tquat\x1b[2J\n\t" + strings.Repeat("é", maxMessageBytes))
	if !strings.HasPrefix(got, "bad *** [2J é") || !strings.HasSuffix(got, "é") || len(got) > maxMessageBytes {
		t.Errorf("got %d bytes: %.40q", len(got), got)
	}
}
