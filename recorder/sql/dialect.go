package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// dialect is how a kind of server differs from PostgreSQL, whose own is the zero value.
type dialect struct {
	name string
	// mark is in the server's answer to version().
	mark string

	noKeys, noReturning, autocommit bool
	// ordinary is the SQLSTATE of class XX that it gives to errors which have no code of their own, such as timeouts.
	// A message that opens with stillInternal is a finding all the same.
	ordinary, stillInternal string
	// staleReads says that below strict serializable, a statement that changes nothing may use an old snapshot.
	staleReads bool
}

var dialects = []dialect{
	{
		name: "Materialize", mark: "(Materialize ", noKeys: true, noReturning: true, autocommit: true,
		ordinary: "XX000", stillInternal: "internal error", staleReads: true,
	},
	{name: "CockroachDB", mark: "CockroachDB", ordinary: "XXUUU"},
	{name: "YugabyteDB", mark: "-YB-", ordinary: "XX000"},
	{name: "H2", mark: " using H2 ", noReturning: true, autocommit: true},
}

// recognize asks the server what it is. One that will not say is taken for PostgreSQL.
func (s *session) recognize(ctx context.Context) error {
	return s.persist(ctx, s.timeout, func() error {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		version, err := ask(ctx, s.conn, "SELECT version()")
		if i := slices.IndexFunc(dialects, func(d dialect) bool { return strings.Contains(version, d.mark) }); i >= 0 {
			s.dialect = dialects[i]
		}
		s.version = s.clean(version)
		return err
	})
}

// adapt leaves out of a run what the server lacks.
func (d dialect) adapt(o options, asked []Action) (options, error) {
	o.NoKeys, o.NoReturning = o.NoKeys || d.noKeys, o.NoReturning || d.noReturning
	if !d.autocommit {
		return o, nil
	} else if slices.Contains(asked, SelectUpdate) {
		return o, errors.New("select-update needs transactions that " + d.name + " does not take: leave it out of --action")
	}
	return o.inAutocommit(), nil
}

func (d dialect) isOrdinary(reply *pgconn.PgError) bool {
	internal := d.stillInternal != "" && strings.HasPrefix(strings.ToLower(reply.Message), d.stillInternal)
	return d.ordinary != "" && reply.Code == d.ordinary && !internal
}

// describe says what was done for the server, for a report. It is empty for PostgreSQL.
func (d dialect) describe(staleReads bool) string {
	var clauses []string
	for _, c := range []struct {
		holds bool
		words string
	}{
		{d.noKeys, "tables have no keys"},
		{d.noReturning, "there is no RETURNING"},
		{d.autocommit, "writes are in autocommit"},
		{d.ordinary != "", d.ordinary + " is an ordinary error"},
		{staleReads, "row counts of 0 are not checked and reads are made at strict serializable, since its default level here allows stale reads"},
	} {
		if c.holds {
			clauses = append(clauses, c.words)
		}
	}
	if len(clauses) == 0 {
		return ""
	}
	return fmt.Sprintf("the server is %s, so %s", d.name, strings.Join(clauses, "; "))
}
