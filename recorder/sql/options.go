package sql

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/journal"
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
	// Actions are mixed. None means all that Autocommit allows.
	Actions []Action
	// Isolation applies to every statement. If it is empty, transactions are
	// Serializable, and autocommit statements keep the server's default.
	// With Autocommit no statement can state a level, so it must be that default.
	Isolation Isolation
	// Ops counts attempts to write; reads come on top. The run ends with
	// Ops or Duration, whichever is set and comes first.
	Ops      int64
	Duration time.Duration
	// Workers is the number of connections, 8 by default.
	Workers int
	// NoReturning, NoKeys and Autocommit are for servers that lack RETURNING,
	// primary keys, and transactions that both read and write.
	NoReturning, NoKeys, Autocommit bool
	// NotCommitted lists SQLSTATEs, and parts of messages, with which this
	// server says that a transaction certainly did not commit.
	NotCommitted []string
	// Unknown lists those that are ordinary on this server, and leave the outcome open.
	Unknown []string
	// IOTimeout bounds one attempt, read or connection, 10 seconds by default.
	IOTimeout time.Duration
	// ReconnectTimeout bounds the wait for a server that is down, a minute by default.
	ReconnectTimeout time.Duration
	// Progress shows a bar, and should be a terminal. Notices gets warnings. Either may be nil.
	Progress, Notices io.Writer

	// The rest say what happens to the server, and mean what they do in recorder.Options.

	Server, CrashCommand, RecoverCommand string
	Crashes, Restarts                    int
	During                               []string
	AllowServed                          bool
	StartTimeout                         time.Duration
	Storage                              string
	StorageFaults, Outputs               []string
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
	for _, a := range o.Actions {
		switch a = spelled(a); {
		case !slices.Contains(allActions, a):
			return o, errors.New("--action must be update, select-update or insert-select")
		case a == SelectUpdate && o.Autocommit:
			return o, errors.New("select-update needs a transaction: with --autocommit, --action must be update or insert-select")
		case !slices.Contains(actions, a):
			actions = append(actions, a)
		}
	}
	if o.Actions = actions; len(actions) == 0 {
		o.Actions = allActions
	}
	if o.Autocommit {
		o = o.inAutocommit()
	}
	switch o.Isolation = spelled(o.Isolation); {
	case o.Isolation != "" && !slices.Contains(allLevels, o.Isolation):
		return o, errors.New("--isolation must be serializable, repeatable-read, read-committed or read-uncommitted")
	case o.Workers < 0 || o.Workers > maxWorkers:
		return o, errors.New("--workers must be from 1 to " + strconv.Itoa(maxWorkers))
	case o.Ops < 0 || min(o.Duration, o.IOTimeout, o.ReconnectTimeout) < 0:
		return o, errors.New("--ops, --duration and the timeouts cannot be negative")
	}
	if err := cmp.Or(checkDeclared("--not-committed", o.NotCommitted), checkDeclared("--unknown", o.Unknown), o.service(0).Check()); err != nil {
		return o, err
	}
	if o.Ops == 0 && o.Duration == 0 {
		o.Duration = 10 * time.Second
	}
	o.Workers = cmp.Or(o.Workers, 8)
	o.IOTimeout = cmp.Or(o.IOTimeout, 10*time.Second)
	o.ReconnectTimeout = cmp.Or(o.ReconnectTimeout, time.Minute)
	o.StartTimeout = cmp.Or(o.StartTimeout, 30*time.Second)
	return o, nil
}

func checkDeclared(flag string, entries []string) error {
	switch {
	case slices.ContainsFunc(entries, func(s string) bool { return strings.TrimSpace(s) == "" }):
		return errors.New("an empty " + flag + " would match every error: give a SQLSTATE or a part of a message")
	case slices.ContainsFunc(entries, mislaid.MatchString):
		return errors.New(flag + " seems to hold a DSN: give a SQLSTATE or a part of a message")
	}
	return nil
}

// inAutocommit leaves out the action that needs a transaction.
func (o Options) inAutocommit() Options {
	o.Autocommit = true
	o.Actions = slices.DeleteFunc(slices.Clone(o.Actions), func(a Action) bool { return a == SelectUpdate })
	return o
}

func (o Options) service(seed uint64) action.Options {
	return action.Options{
		Server: o.Server, CrashCommand: o.CrashCommand, RecoverCommand: o.RecoverCommand, Crashes: o.Crashes, Restarts: o.Restarts,
		During: o.During, AllowServed: o.AllowServed, Storage: o.Storage, StorageFaults: o.StorageFaults, Outputs: o.Outputs,
		Seed: seed, Timeout: o.StartTimeout,
	}
}

func (o Options) hasFaults() bool { return o.Crashes+o.Restarts+len(o.During) > 0 || o.Storage != "" }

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
	for i, a := range o.Actions {
		names[i] = string(a)
	}
	return strings.Join(names, ",")
}

// command spells the run as a command line. It is built afresh, because the one that was typed may hold a password.
func (o Options) command(target string) []string {
	words := []string{"stampede", "sql", "--dsn", target, "--action", o.workload(), "--workers", strconv.Itoa(o.Workers)}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" && value != "0" && value != "0s" {
				words = append(words, flag, journal.Redact(value))
			}
		}
	}
	set := func(flag string, on bool) {
		if on {
			words = append(words, flag)
		}
	}
	add("--isolation", string(o.Isolation))
	add("--ops", strconv.FormatInt(o.Ops, 10))
	add("--duration", o.Duration.String())
	set("--no-returning", o.NoReturning)
	set("--no-keys", o.NoKeys)
	set("--autocommit", o.Autocommit)
	add("--not-committed", o.NotCommitted...)
	add("--unknown", o.Unknown...)
	add("--server", o.Server)
	set("--allow-served", o.AllowServed)
	add("--crashes", strconv.Itoa(o.Crashes))
	add("--crash-cmd", o.CrashCommand)
	add("--recover-cmd", o.RecoverCommand)
	add("--restarts", strconv.Itoa(o.Restarts))
	add("--during", o.During...)
	add("--storage", o.Storage)
	add("--storage-faults", strings.Join(o.StorageFaults, ","))
	return words
}
