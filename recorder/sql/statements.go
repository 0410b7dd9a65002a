package sql

import (
	"fmt"
	"strings"
)

// statements is all the SQL that touches a run's tables. Only the run's own id and numbers go into it.
type statements struct {
	counter, rows, registers string
	// counterRow is the id of the counter's row.
	counterRow int
	begin      string
	// statesLevel says that the user chose a level, which single statements must state too.
	statesLevel                 bool
	returning, keys, autocommit bool
	// staleReads says that at the level of the run, a statement that changes nothing may use an old snapshot.
	staleReads bool
}

func newStatements(runID string, o options) *statements {
	prefix := "stampede_" + runID
	s := statements{counter: prefix + "_counter", rows: prefix + "_rows", registers: prefix + "_registers"}.under(o)
	return &s
}

// under gives the statements for the same tables with other options.
func (s statements) under(o options) statements {
	s.begin, s.statesLevel = "BEGIN "+levelClause(o.transactionLevel()), o.Isolation != "" && !o.Autocommit
	s.returning, s.keys, s.autocommit = !o.NoReturning, !o.NoKeys, o.Autocommit
	return s
}

// alone makes a statement a whole transaction, sent in one piece. The level is never
// a setting of the session: a pooler would lose that, and hand it to its other clients.
func (s statements) alone(statement string) string {
	if s.statesLevel {
		return s.begin + "; " + statement + "; COMMIT"
	}
	return statement
}

// look is alone for a read, which must see all that was acknowledged before it.
func (s statements) look(statement string) string {
	if s.staleReads {
		return "BEGIN " + levelClause(StrictSerializable) + "; " + statement + "; COMMIT"
	}
	return s.alone(statement)
}

func (s statements) create(table string) string {
	columns, key := "id bigint NOT NULL, v bigint NOT NULL", "id"
	if table == s.rows {
		// The key forbids neither equal numbers nor an attempt run twice: finding those is the checker's job.
		columns, key = "generation bigint NOT NULL, n bigint NOT NULL, attempt bigint NOT NULL", "generation, n, attempt"
	}
	if s.keys {
		columns += ", PRIMARY KEY (" + key + ")"
	}
	return "CREATE TABLE IF NOT EXISTS " + table + " (" + columns + ")"
}

func (s statements) startCounter() string {
	return fmt.Sprintf("INSERT INTO %s (id, v) VALUES (%d, 0)", s.counter, s.counterRow)
}

func (s statements) read(id int) string {
	return fmt.Sprintf("SELECT v FROM %s WHERE id = %d", s.counter, id)
}

func (s statements) increment(id int) string {
	return fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE id = %d%s", s.counter, id, s.give("v"))
}

func (s statements) store(id int, total int64) string {
	return fmt.Sprintf("UPDATE %s SET v = %d WHERE id = %d", s.counter, total, id)
}

func (s statements) insert(generation, attempt int64) string {
	return fmt.Sprintf("INSERT INTO %[1]s (generation, n, attempt) SELECT %[2]d, COALESCE(MAX(n), 0) + 1, %[3]d FROM %[1]s WHERE generation = %[2]d%[4]s",
		s.rows, generation, attempt, s.give("n"))
}

func (s statements) scan(generation int64) string {
	return fmt.Sprintf("SELECT attempt, n FROM %s WHERE generation = %d", s.rows, generation)
}

// deleteThrough also takes the rows of unknown attempts that committed after their generation was deleted.
func (s statements) deleteThrough(generation int64) string {
	return fmt.Sprintf("DELETE FROM %s WHERE generation <= %d", s.rows, generation)
}

func (s statements) swap(w swap) string {
	switch {
	case w.old == absent:
		return fmt.Sprintf("INSERT INTO %[1]s (id, v) SELECT %[2]d, %[3]d WHERE NOT EXISTS (SELECT 1 FROM %[1]s WHERE id = %[2]d)", s.registers, w.row, w.new)
	case w.new == absent:
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d AND v = %d", s.registers, w.row, w.old)
	}
	return fmt.Sprintf("UPDATE %s SET v = %d WHERE id = %d AND v = %d", s.registers, w.new, w.row, w.old)
}

func (s statements) readRow(row int64) string {
	return fmt.Sprintf("SELECT v FROM %s WHERE id = %d", s.registers, row)
}

func (s statements) deleteRowsBelow(row int64) string {
	return fmt.Sprintf("DELETE FROM %s WHERE id < %d", s.registers, row)
}

func (s statements) give(column string) string {
	if s.returning {
		return " RETURNING " + column
	}
	return ""
}

func drop(tables ...string) string { return "DROP TABLE IF EXISTS " + strings.Join(tables, ", ") }
