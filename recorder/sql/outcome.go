package sql

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/secret"
)

// The SQLSTATEs that the recorder acts on.
const (
	duplicateTable       = "42P07"
	readOnlyTransaction  = "25006"
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	uniqueViolation      = "23505"
	undefinedTable       = "42P01"
	undefinedObject      = "42704"
	noPrivilege          = "42501"
)

// maxMessageBytes bounds what is kept of one error's text.
const maxMessageBytes = 1000

// stage says how far an operation had got when it met an error.
type stage bool

const (
	beforeCommit stage = false
	// commitSent is also the stage of every autocommit write.
	commitSent stage = true
)

// classifier turns errors into outcomes.
type classifier struct {
	notCommitted, unknown []string
	password              secret.Values
	dialect               dialect
}

// outcome is Unknown unless the error proves that nothing committed. The class
// of a SQLSTATE proves nothing: 40003 is "statement completion unknown", and a
// cancelled statement or terminated backend may already have committed.
func (c classifier) outcome(err error, reached stage) formats.Event {
	e := formats.Event{Phase: formats.Unknown, Detail: &formats.Detail{}}
	rolledBack := errors.Is(err, errRolledBack)
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		var entry string
		if entry, rolledBack = c.declared(reply); entry == "" {
			rolledBack = isConflict(err)
		}
		e.Flags = formats.Replied
		e.Detail.Code, e.Detail.Text, e.Detail.Expect = printable(reply.Code), c.clean(reply.Message), c.clean(entry)
	} else {
		e.Detail.Text = c.clean(err.Error())
	}
	if reached == beforeCommit || rolledBack {
		e.Phase, e.Flags = formats.Fail, 0
	}
	return e
}

func isConflict(err error) bool { return inClass(err, serializationFailure, deadlockDetected) }

// inClass says whether err is a reply whose SQLSTATE begins with one of the prefixes.
func inClass(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(sqlstate(err), prefix) })
}

// codeWithDigit tells a SQLSTATE from a short word, so that it is not looked for among the numbers in a message.
var codeWithDigit = regexp.MustCompile(`^[[:alpha:]]*[0-9][[:alnum:]]*$`)

// declared returns the user's entry that matches reply, or else the dialect's. A part of a
// message says more than a SQLSTATE, and between equals the outcome stays unknown.
func (c classifier) declared(reply *pgconn.PgError) (entry string, rolledBack bool) {
	inMessage := func(entry string) bool {
		isCode := len(entry) == 5 && codeWithDigit.MatchString(entry)
		return !isCode && strings.Contains(strings.ToLower(reply.Message), strings.ToLower(entry))
	}
	isCode := func(entry string) bool { return strings.EqualFold(entry, reply.Code) }
	for _, matches := range []func(string) bool{inMessage, isCode} {
		for i, entry := range slices.Concat(c.unknown, c.notCommitted) {
			if entry = strings.TrimSpace(entry); matches(entry) {
				return entry, i >= len(c.unknown)
			}
		}
	}
	if c.dialect.isOrdinary(reply) {
		return c.dialect.ordinary, false
	}
	return "", false
}

// lasting says whether the same statement would meet err again, however long one waited.
func (c classifier) lasting(err error) bool {
	if !isReply(err) {
		return false
	}
	reply, _ := errors.AsType[*pgconn.PgError](err)
	entry, _ := c.declared(reply)
	// Unsupported, read-only, no schema, bad syntax or privilege or name, internal.
	return entry == "" && inClass(err, "0A", "25", "3F", "42", "XX")
}

// isReply says whether err is a server's answer to a statement.
func isReply(err error) bool {
	_, replied := errors.AsType[*pgconn.PgError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return replied && !connecting
}

// clean makes a text from the server or the driver fit for a log or a terminal.
func (c classifier) clean(text string) string { return printable(c.password.Mask(text)) }

// printable is enough for codes and tags, which the checker reads and a short password would garble.
func printable(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsGraphic(r) }), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], "")
}

// sqlstate is empty for an error that did not come from the server.
func sqlstate(err error) string {
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		return reply.Code
	}
	return ""
}
