package sql

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/spec"
)

// Action is one way to make a write depend on a read.
type Action = spec.Action

// The actions.
const (
	// Update is one autocommit statement, SET v = v + 1.
	Update Action = "update"
	// SelectUpdate reads the counter and writes it back, one higher, in one transaction.
	SelectUpdate Action = "select-update"
	// InsertSelect inserts a row that holds the largest number in its table plus one.
	InsertSelect Action = "insert-select"
	// CompareAndSet is one UPDATE, DELETE or INSERT of a row, on the condition that it has an expected value.
	CompareAndSet Action = "compare-and-set"
)

// Isolation is a transaction isolation level.
type Isolation = spec.Isolation

// The levels.
const (
	StrictSerializable Isolation = "strict-serializable"
	Serializable       Isolation = "serializable"
	RepeatableRead     Isolation = "repeatable-read"
	ReadCommitted      Isolation = "read-committed"
	ReadUncommitted    Isolation = "read-uncommitted"
)

func levelClause(i Isolation) string {
	return "ISOLATION LEVEL " + strings.ToUpper(strings.ReplaceAll(string(i), "-", " "))
}

// Options describe a run. The zero value mixes all actions for 10 seconds, on the server that the PG* variables name.
// Ops counts attempts to write, and the run ends with Ops or Duration, whichever is set and comes first.
type Options = spec.Run

// options are a run with its defaults.
type options struct {
	spec.Run
	recorder.Recorder
}

var allActions = []Action{Update, SelectUpdate, InsertSelect, CompareAndSet}

// resolve checks a run and fills in its defaults. Its errors quote no value, which
// may be a DSN given to the wrong flag.
func resolve(given spec.Run, r recorder.Recorder) (options, error) {
	run, err := given.Resolve(spec.RecordSQL)
	o := options{run, r}
	if err != nil {
		return o, err
	} else if o.Autocommit && slices.Contains(o.Actions, SelectUpdate) {
		return o, errors.New("select-update needs a transaction: with --autocommit, leave it out of --action")
	}
	if len(o.Actions) == 0 {
		o.Actions = allActions
	}
	if o.Autocommit {
		o = o.inAutocommit()
	}
	return o, cmp.Or(checkDeclared("--not-committed", o.NotCommitted), checkDeclared("--unknown", o.Unknown))
}

func checkDeclared(flag string, entries []string) error {
	if slices.ContainsFunc(entries, mislaid.MatchString) {
		return errors.New(flag + " seems to hold a DSN: give a SQLSTATE or a part of a message")
	}
	return nil
}

// inAutocommit leaves out the action that needs a transaction.
func (o options) inAutocommit() options {
	o.Autocommit = true
	o.Actions = slices.DeleteFunc(slices.Clone(o.Actions), func(a Action) bool { return a == SelectUpdate })
	return o
}

func (o options) hasFaults() bool { return o.Crashes+o.Restarts+len(o.During) > 0 || o.Storage != "" }

// spelled accepts a name as SQL spells it, such as "READ COMMITTED".
func spelled[T ~string](name T) T {
	return T(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(strings.TrimSpace(string(name)))))
}

func (o options) usesCounter() bool {
	return slices.Contains(o.Actions, Update) || slices.Contains(o.Actions, SelectUpdate)
}

func (o options) usesRows() bool { return slices.Contains(o.Actions, InsertSelect) }

func (o options) usesRegisters() bool { return slices.Contains(o.Actions, CompareAndSet) }

// serializes says whether a level is serializable, or one of the kinds that promise more.
func serializes(level Isolation) bool { return strings.HasSuffix(string(level), string(Serializable)) }

func (o options) transactionLevel() Isolation { return cmp.Or(o.Isolation, Serializable) }

func (o options) workload() string {
	names := make([]string, len(o.Actions))
	for i, a := range o.Actions {
		names[i] = string(a)
	}
	return strings.Join(names, ",")
}
