package sql

import (
	"context"
	"fmt"
	"strings"
)

// refusal is a statement of the set-up that the server did not take.
type refusal struct {
	statement string
	err       error
	// flags are those with which the server is known to take the run.
	flags []string
}

// rehearse tries the run's statements on rows that the run does not use, so that one which
// the server will never take is an error of set-up, and not a log of failures. Servers refuse
// with all sorts of codes, so the proof is that plainer statements work while these do not.
// Any other error is for the run to record.
func (t *tables) rehearse(ctx context.Context) *refusal {
	refused := t.try(ctx, t.options)
	if refused == nil || !isReply(refused.err) || isConflict(refused.err) {
		return nil
	}
	noReturning := t.options
	noReturning.NoReturning = true
	for _, plainer := range []struct {
		options options
		flags   []string
	}{
		{noReturning, []string{"--no-returning"}},
		{t.options.inAutocommit(), []string{"--autocommit"}},
		{noReturning.inAutocommit(), []string{"--no-returning", "--autocommit"}},
	} {
		if len(plainer.options.Actions) == 0 {
			plainer.options.Actions = []Action{Update}
		}
		if t.try(ctx, plainer.options) != nil {
			continue
		}
		if again := t.try(ctx, t.options); again == nil || sqlstate(again.err) != sqlstate(refused.err) {
			return nil
		}
		refused.flags = plainer.flags
		return refused
	}
	if t.lasting(refused.err) && !inClass(refused.err, "XX") {
		return refused
	}
	return nil
}

// try returns the first statement of a run under o that meets an error.
func (t *tables) try(ctx context.Context, o options) *refusal {
	const noRow, noGeneration, noRegister = 0, -1, -1
	sql := t.sql.under(o)
	for _, a := range o.Actions {
		var series []string
		switch a {
		case Update:
			series = []string{sql.look(sql.read(noRow)), sql.alone(sql.increment(noRow))}
		case SelectUpdate:
			series = []string{sql.begin, sql.read(noRow), sql.store(noRow, 0)}
		case InsertSelect:
			series = []string{sql.look(sql.scan(noGeneration)), sql.alone(sql.deleteThrough(noGeneration))}
			if !sql.autocommit {
				series = append(series, sql.begin)
			}
			series = append(series, sql.insert(noGeneration, 0))
		case CompareAndSet:
			series = []string{sql.look(sql.readRow(noRegister)), sql.alone(sql.deleteRowsBelow(0))}
			for _, s := range []swap{{noRegister, absent, 1}, {noRegister, 1, 2}, {noRegister, 2, absent}} {
				series = append(series, sql.alone(sql.swap(s)))
			}
		}
		for _, statement := range series {
			err := t.connect(ctx)
			if err == nil {
				err = t.exec(statement)
			}
			if err != nil {
				return &refusal{statement: statement, err: err}
			}
		}
		if t.inTransaction() {
			t.rollBack()
		}
	}
	return nil
}

func (t *tables) explain(r *refusal) error {
	advice := "see the server's log"
	switch {
	case len(r.flags) > 0:
		advice = "pass " + strings.Join(r.flags, " ")
		if strings.HasPrefix(r.statement, t.sql.begin) {
			advice += ", or choose another --isolation if only the level is at fault"
		}
	case inClass(r.err, noPrivilege, "3F"):
		advice = "the user needs the CREATE privilege on a schema in its search_path, and all privileges on the tables that it creates"
	case inClass(r.err, undefinedTable):
		advice = "the table had just been created, so reads may be going to a replica that lags: make it synchronous, or connect to the primary"
	case inClass(r.err, readOnlyTransaction):
		advice = "connect to a server that takes writes"
	}
	return fmt.Errorf("the server did not take %q: %s; %s", r.statement, t.clean(r.err.Error()), advice)
}
