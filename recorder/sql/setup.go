package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// connectFirst waits only for a server that says that it is starting or stopping.
func connectFirst(ctx context.Context, c *client) error {
	err := c.connect(ctx)
	if inClass(err, "57") {
		err = c.persist(ctx, c.timeout, func() error { return nil })
	}
	return err
}

// explainConnect adds advice to the error of a run's first connection.
func (s *server) explainConnect(err error) error {
	advice := "check --dsn and the PG* variables, and that the server is running"
	switch {
	case sqlstate(err) == undefinedObject && s.config.Password != "":
		return fmt.Errorf("the server does not know a setting in the DSN, which may be a part of the password; %s", dsnAdvice)
	case errors.Is(err, errOtherLevel):
		advice = "with --autocommit no statement can state a level, so leave out --isolation, or set that default for the role or the database"
	case errors.Is(err, errReadOnly):
		advice = "connect to a server that takes writes"
	}
	return fmt.Errorf("%s; %s", s.clean(err.Error()), advice)
}

// connectAll opens the other workers' connections side by side, since each may have to wait for a hung host.
func connectAll(ctx context.Context, clients []*client) error {
	const atOnce = 16
	for some := range slices.Chunk(clients, atOnce) {
		var connecting sync.WaitGroup
		for _, c := range some {
			connecting.Go(func() { _ = c.connect(ctx) }) // One that fails is tried again, alone.
		}
		connecting.Wait()
		for _, c := range some {
			if err := connectFirst(ctx, c); err != nil {
				taken := len(slices.DeleteFunc(slices.Clone(clients), func(c *client) bool { return !c.connected() }))
				return fmt.Errorf("the server took %d of %d connections: %s; use fewer --workers", taken, len(clients), c.clean(err.Error()))
			}
		}
	}
	return nil
}

// facts asks for the server's settings that bear on a finding. Other servers may have none of them.
func (s *session) facts() map[string]string {
	facts := map[string]string{}
	if s.dialect.name != "" {
		facts["version"] = s.version
	}
	for _, name := range []string{"server_version", "synchronous_commit", "synchronous_standby_names", "fsync", "default_transaction_isolation"} {
		if value := s.texts("SHOW " + name); len(value) == 1 && value[0] != "" {
			facts[name] = s.clean(value[0])
		}
	}
	return facts
}

// relyOnLevel requires every connection to have the same default level: the one asked for, or else that of the first.
func (s *session) relyOnLevel(ctx context.Context, asked Isolation) error {
	if asked != "" {
		s.level = asked
		s.close()
		return s.connect(ctx)
	}
	return s.persist(ctx, s.timeout, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		s.level, err = defaultLevel(ctx, s.conn)
		return err
	})
}

// tables makes and drops the tables of one run.
type tables struct {
	*client
	options options
	// made lists those that may exist.
	made []string
}

// names lists the tables that the run needs.
func (t *tables) names() (names []string) {
	if t.options.usesCounter() {
		names = append(names, t.sql.counter)
	}
	if t.options.usesRows() {
		names = append(names, t.sql.rows)
	}
	if t.options.usesRegisters() {
		names = append(names, t.sql.registers)
	}
	return names
}

// create may repeat each of its statements, so that a run can start amid faults.
func (t *tables) create(ctx context.Context) error {
	refused := t.createTables(ctx, *t.sql)
	if refused != nil {
		keyless := *t.sql
		keyless.keys = false
		if !t.sql.keys || !isReply(refused.err) || t.createTables(ctx, keyless) != nil {
			return t.explain(refused)
		}
		refused.flags = []string{"--no-keys"}
		// The user should hear of all the flags at once.
		if more := t.rehearse(ctx); more != nil {
			refused.flags = append(refused.flags, more.flags...)
		}
		return t.explain(refused)
	}
	if t.options.usesCounter() {
		// A try with an unknown outcome may commit at any later time, so each has a row of its own.
		err := t.persist(ctx, t.timeout, func() error {
			t.sql.counterRow++
			return t.exec(t.sql.startCounter())
		})
		if err != nil {
			return t.explain(&refusal{statement: t.sql.startCounter(), err: err})
		}
	}
	if refused := t.rehearse(ctx); refused != nil {
		return t.explain(refused)
	}
	return nil
}

func (t *tables) createTables(ctx context.Context, sql statements) *refusal {
	for _, name := range t.names() {
		statement := sql.create(name)
		mayExist := false
		err := t.persist(ctx, t.timeout, func() error {
			err := t.exec(statement)
			if sqlstate(err) == duplicateTable {
				err = nil // An earlier try has overtaken this one.
			}
			mayExist = mayExist || !t.lasting(err)
			return err
		})
		if mayExist && !slices.Contains(t.made, name) {
			t.made = append(t.made, name)
		}
		if err != nil {
			return &refusal{statement: statement, err: err}
		}
	}
	return nil
}

var logPosition = regexp.MustCompile(`^[[:xdigit:]]+/[[:xdigit:]]+$`)

// makeDurable does what the server allows to put the new tables out of a fault's reach,
// also under settings that lose commits, so that a finding is about the workload.
func (t *tables) makeDurable(ctx context.Context) {
	// PostgreSQL writes an asynchronous commit out within 600 ms.
	const backgroundTime = time.Second
	if !t.connected() || t.exec("CHECKPOINT") != nil {
		pause(ctx, backgroundTime)
	}
	position := strings.Join(t.texts("SELECT pg_current_wal_flush_lsn()"), "")
	if !logPosition.MatchString(position) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*backgroundTime)
	defer cancel()
	for cmp.Or(t.texts("SELECT 'behind' FROM pg_stat_replication WHERE flush_lsn < '"+position+"'")...) != "" && pause(ctx, retryEvery) {
		continue
	}
}
