package sql

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// connectAll opens every worker's connection. It waits only for a server that says that it is starting or stopping.
func connectAll(ctx context.Context, clients []*client) error {
	for i, c := range clients {
		err := c.connect(ctx)
		if strings.HasPrefix(sqlstate(err), "57") {
			err = c.persist(ctx, c.timeout, func() error { return nil })
		}
		switch {
		case err == nil:
		case i > 0:
			return fmt.Errorf("the server took %d of %d connections: %s; use fewer --workers", i, len(clients), c.clean(err.Error()))
		case sqlstate(err) == undefinedObject && c.password != "":
			return fmt.Errorf("the server does not know a setting in the DSN, which may be a part of the password; %s", dsnAdvice)
		default:
			return fmt.Errorf("%s; check --dsn and the PG* variables, and that the server is running", c.clean(err.Error()))
		}
	}
	return nil
}

// tables makes and drops the tables of one run.
type tables struct {
	*client
	options Options
	// made lists those that may exist.
	made []string
}

// create may repeat each of its statements, so that a run can start amid faults.
func (t *tables) create(ctx context.Context) error {
	if t.options.usesCounter() {
		if err := t.createTable(ctx, t.sql.counter, t.sql.createCounter()); err != nil {
			return err
		}
		// An earlier try with an unknown outcome may have got there first.
		err := t.persist(ctx, t.timeout, func() error {
			if err := t.exec(t.sql.startCounter()); sqlstate(err) != uniqueViolation {
				return err
			}
			return nil
		})
		if err != nil {
			return t.refusal(t.sql.startCounter(), err)
		}
	}
	if t.options.usesRows() {
		if err := t.createTable(ctx, t.sql.rows, t.sql.createRows()); err != nil {
			return err
		}
	}
	return t.rehearse(ctx)
}

func (t *tables) createTable(ctx context.Context, name, statement string) error {
	err := t.persist(ctx, t.timeout, func() error { return t.exec(statement) })
	if !t.lasting(err) {
		t.made = append(t.made, name)
	}
	if err != nil {
		return t.refusal("CREATE TABLE "+name, err)
	}
	return nil
}

// rehearse tries the run's statements on rows that the run does not use, so
// that one which the server will never take is an error of set-up, and not a
// log of unknown outcomes. Any other error is for the run to record.
func (t *tables) rehearse(ctx context.Context) error {
	const noRow, noGeneration = 0, -1
	var statements []string
	for _, action := range t.options.Actions {
		switch action {
		case Update:
			statements = append(statements, t.sql.read(noRow), t.sql.increment(noRow))
		case SelectUpdate:
			statements = append(statements, t.sql.begin, t.sql.read(noRow), t.sql.store(noRow, 0))
		case InsertSelect:
			statements = append(statements, t.sql.scan(noGeneration), t.sql.deleteThrough(noGeneration), t.sql.begin, t.sql.insert(noGeneration, 0))
		}
		for _, statement := range statements {
			err := t.connect(ctx)
			if err == nil {
				err = t.exec(statement)
			}
			if t.lasting(err) && !strings.HasPrefix(sqlstate(err), "XX") {
				t.rollBack()
				return t.refusal(statement, err)
			} else if err != nil {
				break
			}
		}
		if statements = nil; t.inTransaction() {
			t.rollBack()
		}
	}
	return nil
}

func (t *tables) refusal(statement string, err error) error {
	advice := "see the server's log"
	switch code := sqlstate(err); {
	case code == noPrivilege || strings.HasPrefix(code, "3F"):
		advice = "the user needs the CREATE privilege on a schema in its search_path, and all privileges on the tables that it creates"
	case code == readOnlyTransaction:
		advice = "connect to a server that takes writes"
	case strings.Contains(statement, " RETURNING "):
		advice = "if the server lacks RETURNING, pass --no-returning"
	case statement == t.sql.begin:
		advice = "choose another --isolation"
	}
	return fmt.Errorf("the server did not take %q: %s; %s", statement, t.clean(err.Error()), advice)
}

// dropAll warns of the tables that it has to leave behind.
func (t *tables) dropAll(ctx context.Context, patience time.Duration) {
	for i, name := range t.made {
		err := t.persist(ctx, patience, func() error { return t.exec(drop(name)) })
		if err == nil {
			continue
		}
		if t.options.Notices != nil {
			fmt.Fprintf(t.options.Notices, "Could not drop the run's tables: %s\nWhen the server is back, run: %s\n",
				t.clean(err.Error()), drop(strings.Join(t.made[i:], ", ")))
		}
		return
	}
}

// facts asks for the server's settings that bear on a finding. Other servers may have none of them.
func (s *session) facts() map[string]string {
	facts := map[string]string{}
	for _, name := range []string{"server_version", "synchronous_commit", "fsync", "default_transaction_isolation"} {
		if !s.connected() {
			break
		}
		s.startClock()
		_, _ = s.query("SHOW "+name, func(row [][]byte) {
			if len(row) == 1 {
				facts[name] = s.clean(string(row[0]))
			}
		})
	}
	return facts
}
