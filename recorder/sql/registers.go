package sql

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/stampede/stampede/formats"
)

// cell is what a row holds: the number of the attempt that wrote it, which no other write repeats, or absent.
type cell int64

const absent cell = 0

func (c cell) String() string {
	if c == absent {
		return "nil"
	}
	return strconv.FormatInt(int64(c), 10)
}

// swap is one compare-and-set. From absent it is an INSERT, and to absent a DELETE.
type swap struct {
	row      int64
	old, new cell
}

// register is what the clients believe of one row. It only guides their statements.
type register struct {
	row int64
	// latest is the last value to be acknowledged or read, earlier the one before it, and sent the last one to go out.
	latest, earlier, sent cell
	// inserting says that an INSERT is in flight, or may yet commit.
	inserting bool
}

// registers are the rows of the compare-and-sets. Each generation has new ones,
// which keeps a row's history short, and the unknown outcomes in it few.
type registers struct {
	generations
	// width is the number of rows in a generation.
	width int64
	// insertsMayRace says that a key or the isolation level lets only one of two
	// conditional INSERTs succeed. Otherwise a correct server may take both.
	insertsMayRace bool

	beliefs sync.Mutex
	live    []register
}

// newRegisters has about two clients to a row. With more, a rival would explain nearly every row count of 0.
func newRegisters(workers int, insertsMayRace bool) *registers {
	const maxWidth = 16
	width := min(max(workers/2, 2), maxWidth)
	return &registers{width: int64(width), insertsMayRace: insertsMayRace, live: make([]register, maxGenerations*width)}
}

func (r *registers) rowsOf(generation int64) (first, end int64) {
	return generation * r.width, (generation + 1) * r.width
}

// at needs the lock.
func (r *registers) at(row int64) *register {
	reg := &r.live[row%int64(len(r.live))]
	if reg.row != row {
		*reg = register{row: row}
	}
	return reg
}

// choose mostly expects the value that was acknowledged last, to whichever client. A server
// that judges the condition on an old snapshot then matches nothing, though it must match.
func (r *registers) choose(generation, attempt int64) swap {
	r.beliefs.Lock()
	defer r.beliefs.Unlock()
	first, _ := r.rowsOf(generation)
	reg := r.at(first + rand.Int64N(r.width))
	s := swap{row: reg.row, old: reg.latest, new: cell(attempt)}
	switch rand.IntN(12) {
	case 0:
		s.old = reg.sent
	case 1:
		s.old = reg.earlier
	case 2:
		s.old = absent
	}
	switch {
	case s.old == absent && reg.inserting && !r.insertsMayRace:
		// Nobody writes a negative number.
		if s.old = reg.sent; s.old == absent {
			s.old = -1
		}
	case s.old == absent:
		reg.inserting = true
	case rand.IntN(6) == 0:
		s.new = absent
	}
	reg.sent = s.new
	return s
}

// settle takes note of an outcome, and says whether what is believed of the row is in doubt.
func (r *registers) settle(s swap, outcome formats.Event) (inDoubt bool) {
	r.beliefs.Lock()
	defer r.beliefs.Unlock()
	reg := r.at(s.row)
	if s.old == absent && outcome.Phase != formats.Unknown {
		reg.inserting = false
	}
	if outcome.Phase == formats.OK {
		reg.earlier, reg.latest = s.old, s.new
		return false
	}
	return s.old == reg.latest
}

func (r *registers) saw(row int64, value cell) {
	r.beliefs.Lock()
	defer r.beliefs.Unlock()
	r.at(row).latest = value
}

// compareAndSet makes one attempt on a register, and then often reads it.
func (w *workload) compareAndSet(c *client) error {
	const readOneIn = 8
	r := w.registers
	return w.inGeneration(c, &r.generations, func(generation int64) error {
		for row, end := r.rowsOf(generation); row < end; row++ {
			if _, err := c.readRow(row); err != nil {
				return err
			}
		}
		return nil
	}, func(generation int64) error {
		_, end := r.rowsOf(generation)
		c.journal.NoteEvent(formats.Event{Client: c.number, Value: uint64(end), Detail: &formats.Detail{Key: formats.NoteRetired}})
		return c.exec(c.sql.alone(c.sql.deleteRowsBelow(end)))
	}, func(generation, attempt int64) {
		s := r.choose(generation, attempt)
		inDoubt := r.settle(s, c.swap(s))
		if c.connected() && (inDoubt || rand.IntN(readOneIn) == 0) {
			if value, err := c.readRow(s.row); err == nil {
				r.saw(s.row, value)
			}
		}
	})
}

var errNoCount = errors.New("the server did not say how many rows the statement changed")

func (c *client) swap(s swap) (outcome formats.Event) {
	call := attemptCall(formats.CAS, CompareAndSet)
	call.Detail.Key, call.Detail.Expect, call.Detail.Data = strconv.FormatInt(s.row, 10), s.old.String(), s.new.String()
	c.perform(call, func() formats.Event {
		tag, err := c.query(c.sql.alone(c.sql.swap(s)), nil)
		if err == nil && !counted(tag) {
			err = errNoCount
		}
		switch {
		case err != nil && s.old == absent && sqlstate(err) == uniqueViolation:
			outcome = c.outcome(err, beforeCommit)
		case err != nil:
			outcome = c.outcome(err, commitSent)
		case tag.RowsAffected() == 1:
			outcome = answer{}.outcome()
		case tag.RowsAffected() > 1:
			outcome = answer{oddTag: printable(tag.String())}.outcome()
		case c.sql.staleReads:
			outcome = formats.Event{Phase: formats.Fail, Detail: &formats.Detail{Text: "it matched no row, in a snapshot that may be old"}}
		default:
			outcome = formats.Event{Phase: formats.Fail, Detail: &formats.Detail{Code: formats.CodeMismatch}}
		}
		return outcome
	})
	return outcome
}

func (c *client) readRow(row int64) (value cell, err error) {
	c.perform(formats.Event{Op: formats.Read, Detail: &formats.Detail{Key: strconv.FormatInt(row, 10)}}, func() formats.Event {
		var values []int64
		values, _, err = c.numbers(c.sql.look(c.sql.readRow(row)), 1)
		outcome := formats.Event{Phase: formats.OK, Detail: &formats.Detail{Data: absent.String()}}
		switch {
		case sqlstate(err) == undefinedTable && c.lasting(err):
			// A crash that loses commits can lose the young table with them.
			outcome.Detail.Code = undefinedTable
		case err != nil:
			return c.outcome(err, beforeCommit)
		case len(values) > 1:
			return answer{oddTag: fmt.Sprint("SELECT ", len(values))}.outcome()
		case len(values) == 1:
			value, outcome.Detail.Data = cell(values[0]), strconv.FormatInt(values[0], 10)
		}
		return outcome
	})
	return value, err
}
