package sql

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Action is one way to make a write depend on a read.
type Action string

// The actions.
const (
	// Update is one autocommit statement, SET v = v + 1.
	Update Action = "update"
	// SelectUpdate reads the counter and writes it back, one higher, in one transaction.
	SelectUpdate Action = "select-update"
	// InsertSelect inserts a row that holds the largest number in its table plus one.
	InsertSelect Action = "insert-select"
)

// Isolation is a transaction isolation level.
type Isolation string

// The levels.
const (
	Serializable    Isolation = "serializable"
	RepeatableRead  Isolation = "repeatable-read"
	ReadCommitted   Isolation = "read-committed"
	ReadUncommitted Isolation = "read-uncommitted"
)

func (i Isolation) clause() string {
	return "ISOLATION LEVEL " + strings.ToUpper(strings.ReplaceAll(string(i), "-", " "))
}

// Options describe a run. The zero value mixes all actions for 10 seconds, on
// the server that the PG* variables name.
type Options struct {
	// DSN is a URL or a list of keyword=value settings, as for psql.
	DSN string
	// Actions are mixed. None means all.
	Actions []Action
	// Isolation applies to every statement. If it is empty, transactions are
	// Serializable, and autocommit statements keep the server's default.
	Isolation Isolation
	// Ops counts attempts to write; reads come on top. The run ends with
	// Ops or Duration, whichever is set and comes first.
	Ops      int64
	Duration time.Duration
	// Workers is the number of connections, 8 by default.
	Workers int
	// NoReturning is for servers that lack RETURNING.
	NoReturning bool
	// NotCommitted lists SQLSTATEs, and parts of messages, with which this
	// server says that a transaction certainly did not commit.
	NotCommitted []string
	// IOTimeout bounds one attempt, read or connection, 10 seconds by default.
	IOTimeout time.Duration
	// ReconnectTimeout bounds the wait for a server that is down, a minute by default.
	ReconnectTimeout time.Duration
	// Progress shows a bar, and should be a terminal. Notices gets warnings. Either may be nil.
	Progress, Notices io.Writer
}

// maxWorkers is far above the connections that servers allow.
const maxWorkers = 10_000

var (
	allActions = []Action{Update, SelectUpdate, InsertSelect}
	allLevels  = []Isolation{Serializable, RepeatableRead, ReadCommitted, ReadUncommitted}
)

// resolve checks o and fills in its defaults. Its errors quote no value, which
// may be a DSN given to the wrong flag.
func (o Options) resolve() (Options, error) {
	var actions []Action
	for _, action := range o.Actions {
		if action = spelled(action); !slices.Contains(allActions, action) {
			return o, errors.New("--action must be update, select-update or insert-select")
		} else if !slices.Contains(actions, action) {
			actions = append(actions, action)
		}
	}
	if o.Actions = actions; len(actions) == 0 {
		o.Actions = allActions
	}
	switch o.Isolation = spelled(o.Isolation); {
	case o.Isolation != "" && !slices.Contains(allLevels, o.Isolation):
		return o, errors.New("--isolation must be serializable, repeatable-read, read-committed or read-uncommitted")
	case o.Workers < 0 || o.Workers > maxWorkers:
		return o, errors.New("--workers must be from 1 to " + strconv.Itoa(maxWorkers))
	case o.Ops < 0 || min(o.Duration, o.IOTimeout, o.ReconnectTimeout) < 0:
		return o, errors.New("--ops, --duration and the timeouts cannot be negative")
	case slices.ContainsFunc(o.NotCommitted, func(s string) bool { return strings.TrimSpace(s) == "" }):
		return o, errors.New("an empty --not-committed would match every error: give a SQLSTATE or a part of a message")
	case slices.ContainsFunc(o.NotCommitted, mislaid.MatchString):
		return o, errors.New("--not-committed seems to hold a DSN: give a SQLSTATE or a part of a message")
	}
	if o.Ops == 0 && o.Duration == 0 {
		o.Duration = 10 * time.Second
	}
	o.Workers = cmp.Or(o.Workers, 8)
	o.IOTimeout = cmp.Or(o.IOTimeout, 10*time.Second)
	o.ReconnectTimeout = cmp.Or(o.ReconnectTimeout, time.Minute)
	return o, nil
}

// spelled accepts a name as SQL spells it, such as "READ COMMITTED".
func spelled[T ~string](name T) T {
	return T(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(strings.TrimSpace(string(name)))))
}

func (o Options) usesCounter() bool {
	return slices.Contains(o.Actions, Update) || slices.Contains(o.Actions, SelectUpdate)
}

func (o Options) usesRows() bool { return slices.Contains(o.Actions, InsertSelect) }

func (o Options) transactionLevel() Isolation { return cmp.Or(o.Isolation, Serializable) }

func (o Options) workload() string {
	names := make([]string, len(o.Actions))
	for i, action := range o.Actions {
		names[i] = string(action)
	}
	return strings.Join(names, ",")
}

// command spells the run as a command line. It is built afresh, because the one that was typed may hold a password.
func (o Options) command(target string) []string {
	words := []string{"stampede", "sql", "--dsn", target, "--action", o.workload(), "--workers", strconv.Itoa(o.Workers)}
	if o.Isolation != "" {
		words = append(words, "--isolation", string(o.Isolation))
	}
	if o.Ops > 0 {
		words = append(words, "--ops", strconv.FormatInt(o.Ops, 10))
	}
	if o.Duration > 0 {
		words = append(words, "--duration", o.Duration.String())
	}
	if o.NoReturning {
		words = append(words, "--no-returning")
	}
	for _, entry := range o.NotCommitted {
		words = append(words, "--not-committed", entry)
	}
	return words
}
