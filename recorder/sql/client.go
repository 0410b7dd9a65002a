package sql

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// client performs logged operations on a connected session. None is ever sent twice.
type client struct {
	session
	number  uint32
	sql     *statements
	journal *journal.Journal
}

// answer is what a statement about one row gave back.
type answer struct {
	value    int64
	hasValue bool
	// oddTag is the command tag, if it counts any other number of rows than 1.
	oddTag string
}

func (a answer) outcome() formats.Event {
	switch {
	case a.oddTag != "":
		return formats.Event{Phase: formats.OK, Detail: &formats.Detail{Data: a.oddTag}}
	case a.hasValue:
		return formats.Event{Phase: formats.OK, Flags: formats.HasValue, Value: uint64(a.value)}
	}
	return formats.Event{Phase: formats.OK}
}

var (
	errNoRow      = errors.New("the server counted one row, but did not send it")
	errRolledBack = errors.New("COMMIT was answered with ROLLBACK")
)

// oneRow sends a statement that concerns exactly one row, and returns that row if wantValue is set.
func (c *client) oneRow(statement string, wantValue bool) (answer, error) {
	values, tag, err := c.numbers(statement, 1)
	switch {
	case err != nil:
		return answer{}, err
	case wantValue && len(values) == 1 && !tag.Update() && !tag.Insert():
		// Servers differ in their tags for SELECT, and the row speaks for itself.
		return answer{value: values[0], hasValue: true}, nil
	case tag.RowsAffected() != 1 && counted(tag):
		return answer{oddTag: printable(tag.String())}, nil
	case !wantValue:
		return answer{}, nil
	case len(values) != 1:
		return answer{}, errNoRow
	}
	return answer{value: values[0], hasValue: true}, nil
}

// counted says whether tag ends with a number of rows.
func counted(tag pgconn.CommandTag) bool {
	text := tag.String()
	return text != "" && text[len(text)-1] >= '0' && text[len(text)-1] <= '9'
}

// perform logs the call, runs the operation under its deadline and logs the outcome.
func (c *client) perform(call formats.Event, operation func() formats.Event) {
	if c.isNew {
		c.isNew = false
		c.used.Store(c.address, true)
		c.journal.NoteEvent(formats.Event{Client: c.number, Detail: &formats.Detail{Key: formats.NoteConnected, Data: c.address}})
	}
	call.Client = c.number
	id := c.journal.Call(call)
	c.startClock()
	outcome := operation()
	outcome.ID = id
	c.journal.Outcome(outcome)

	// After a failover, only a new connection can find the new primary.
	if outcome.Detail != nil && outcome.Detail.Code == readOnlyTransaction {
		c.close()
	} else if c.inTransaction() {
		c.rollBack()
	}
}

// transaction runs body between BEGIN and COMMIT. It commits only if body returns an OK.
func (c *client) transaction(body func() formats.Event) formats.Event {
	if _, err := c.query(c.sql.begin, nil); err != nil {
		return c.outcome(err, beforeCommit)
	}
	outcome := body()
	if outcome.Phase != formats.OK {
		c.rollBack()
		return outcome
	}
	if _, err := c.query("COMMIT", nil); err != nil {
		return c.outcome(err, commitSent)
	}
	return outcome
}

func attemptCall(op formats.Op, action Action) formats.Event {
	return formats.Event{Op: op, Detail: &formats.Detail{Text: string(action)}}
}

// write sends one statement that changes one row.
func (c *client) write(statement string, reached stage) formats.Event {
	a, err := c.oneRow(statement, c.sql.returning)
	if err != nil {
		return c.outcome(err, reached)
	}
	return a.outcome()
}

func (c *client) update() {
	c.perform(attemptCall(formats.Increment, Update), func() formats.Event {
		return c.write(c.sql.alone(c.sql.increment(c.sql.counterRow)), commitSent)
	})
}

func (c *client) selectUpdate() {
	c.perform(attemptCall(formats.Increment, SelectUpdate), func() formats.Event {
		return c.transaction(func() formats.Event {
			read, err := c.oneRow(c.sql.read(c.sql.counterRow), true)
			if err != nil {
				return c.outcome(err, beforeCommit)
			} else if read.oddTag != "" {
				return formats.Event{Phase: formats.Fail, Detail: &formats.Detail{Data: read.oddTag}}
			}
			stored, err := c.oneRow(c.sql.store(c.sql.counterRow, read.value+1), false)
			if err != nil {
				return c.outcome(err, beforeCommit)
			}
			stored.value, stored.hasValue = read.value+1, true
			return stored.outcome()
		})
	})
}

func (c *client) insertSelect(generation, attempt int64) {
	call := attemptCall(formats.Insert, InsertSelect)
	call.Block, call.Value, call.Flags = uint64(generation), uint64(attempt), formats.HasValue
	c.perform(call, func() formats.Event {
		statement := c.sql.insert(generation, attempt)
		if c.sql.autocommit {
			return c.write(statement, commitSent)
		}
		return c.transaction(func() formats.Event { return c.write(statement, beforeCommit) })
	})
}

func (c *client) read() (err error) {
	c.perform(formats.Event{Op: formats.Read}, func() formats.Event {
		var a answer
		if a, err = c.oneRow(c.sql.look(c.sql.read(c.sql.counterRow)), true); err != nil {
			return c.outcome(err, beforeCommit)
		}
		return a.outcome()
	})
	return err
}

func (c *client) scan(generation int64) (err error) {
	c.perform(formats.Event{Op: formats.Scan, Block: uint64(generation)}, func() formats.Event {
		var values []int64
		if values, _, err = c.numbers(c.sql.look(c.sql.scan(generation)), 2); err != nil {
			return c.outcome(err, beforeCommit)
		}
		outcome := formats.Event{Phase: formats.OK}
		for row := range slices.Chunk(values, 2) {
			outcome.Seen = append(outcome.Seen, formats.Run{Value: uint64(row[0]), Other: uint64(row[1]), Count: 1})
		}
		return outcome
	})
	return err
}
