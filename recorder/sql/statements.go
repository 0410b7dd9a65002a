package sql

import "fmt"

// statements is all the SQL that touches a run's tables. Only the run's own id and numbers go into it.
type statements struct {
	counter, rows string
	begin, update string
	returning     bool
}

// counterRow is the id of the counter's one row.
const counterRow = 1

func newStatements(runID string, o Options) statements {
	s := statements{
		counter:   "stampede_" + runID + "_counter",
		rows:      "stampede_" + runID + "_rows",
		begin:     "BEGIN " + o.transactionLevel().clause(),
		returning: !o.NoReturning,
	}
	s.update = s.increment(counterRow)
	return s
}

func (s statements) createCounter() string {
	return "CREATE TABLE IF NOT EXISTS " + s.counter + " (id bigint PRIMARY KEY, v bigint NOT NULL)"
}

func (s statements) startCounter() string {
	return fmt.Sprintf("INSERT INTO %s (id, v) VALUES (%d, 0)", s.counter, counterRow)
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

// createRows has a key that forbids neither equal numbers nor an attempt run twice: finding those is the checker's job.
func (s statements) createRows() string {
	return "CREATE TABLE IF NOT EXISTS " + s.rows +
		" (generation bigint NOT NULL, n bigint NOT NULL, attempt bigint NOT NULL, PRIMARY KEY (generation, n, attempt))"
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

func (s statements) give(column string) string {
	if s.returning {
		return " RETURNING " + column
	}
	return ""
}

func drop(table string) string { return "DROP TABLE IF EXISTS " + table }
