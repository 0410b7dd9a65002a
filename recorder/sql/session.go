package sql

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// retryEvery paces the tries at a server that is down.
const retryEvery = 50 * time.Millisecond

// session is one client's connection. It speaks the simple query protocol
// through pgconn, which sends each statement once and prepares nothing.
type session struct {
	*server
	conn *pgconn.PgConn
	// address is that of the server which conn reached. It is new until the log has it.
	address string
	isNew   bool
}

func (s *session) connected() bool { return s.conn != nil && !s.conn.IsClosed() }

// connect does nothing to a session that is connected.
func (s *session) connect(ctx context.Context) (err error) {
	if !s.connected() {
		s.conn, s.address, err = s.open(ctx)
		s.isNew = true
	}
	return err
}

// startClock starts the time allowed for one operation, after which the driver closes
// the connection. The end of the run cuts no operation short, since that would
// make its outcome unknown.
func (s *session) startClock() {
	_ = s.conn.Conn().SetDeadline(time.Now().Add(s.timeout)) // If the socket is closed, the operation says so.
}

func (s *session) close() {
	if s.connected() {
		s.startClock()
		_ = s.conn.Close(context.Background()) // The socket is closed either way.
	}
}

// query sends one statement, alone or between BEGIN and COMMIT, and gives each
// row to visit, if there is one. It returns only when the server is ready again,
// since an autocommit statement can still fail after its rows.
func (s *session) query(statement string, visit func(row [][]byte)) (tag pgconn.CommandTag, err error) {
	results := s.conn.Exec(context.Background(), statement)
	for err == nil && results.NextResult() {
		result := results.ResultReader()
		for result.NextRow() {
			if visit != nil {
				visit(result.Values())
			}
		}
		var next pgconn.CommandTag
		if next, err = result.Close(); next.String() != "COMMIT" {
			tag = next
		}
	}
	if closeErr := results.Close(); err == nil {
		err = closeErr
	}
	if err == nil && tag.String() == "ROLLBACK" && statement != "ROLLBACK" {
		err = errRolledBack
	}
	return tag, err
}

// numbers is query for a statement whose rows hold width whole numbers each. It returns them all in one list.
func (s *session) numbers(statement string, width int) (list []int64, tag pgconn.CommandTag, err error) {
	// No honest answer is nearly as long.
	const maxNumbers = 1 << 16
	var malformed error
	tag, err = s.query(statement, func(row [][]byte) {
		if len(row) != width || len(list) >= maxNumbers {
			malformed = fmt.Errorf("the server sent too many rows, or a row without its %d columns", width)
			return
		}
		for _, text := range row {
			n, err := strconv.ParseInt(string(text), 10, 64)
			if err != nil {
				malformed = fmt.Errorf("the server sent %q where a whole number was due", text)
			}
			list = append(list, n)
		}
	})
	if err == nil {
		err = malformed
	}
	return list, tag, err
}

// exec sends a statement that returns no rows, under a deadline of its own.
func (s *session) exec(statement string) error {
	s.startClock()
	_, err := s.query(statement, nil)
	s.leaveTransactionAfter(err)
	return err
}

// texts returns the first column of a question that other servers may refuse.
func (s *session) texts(statement string) (column []string) {
	const maxRows = 100
	if !s.connected() {
		return nil
	}
	s.startClock()
	_, _ = s.query(statement, func(row [][]byte) {
		if len(row) > 0 && len(column) < maxRows {
			column = append(column, string(row[0]))
		}
	})
	return column
}

func (s *session) leaveTransactionAfter(err error) {
	if err != nil && s.inTransaction() {
		s.rollBack()
	}
}

// rollBack ends a transaction for certain, so that no later COMMIT can take it along.
func (s *session) rollBack() {
	if !s.connected() {
		return
	}
	s.startClock()
	if _, err := s.query("ROLLBACK", nil); err != nil || s.inTransaction() {
		s.close()
	}
}

func (s *session) inTransaction() bool { return s.connected() && s.conn.TxStatus() != 'I' }

// persist repeats step, connecting as needed, until it succeeds or meets a
// lasting error, patience runs out or ctx ends. It tries at least once. It is
// for steps that may be repeated safely: no attempt to write is one of them.
func (s *session) persist(ctx context.Context, patience time.Duration, step func() error) error {
	for end := time.Now().Add(patience); ; {
		err := s.connect(context.WithoutCancel(ctx))
		if err == nil {
			err = step()
		}
		if err == nil || s.lasting(err) || time.Now().After(end) || !pause(ctx, retryEvery) {
			return err
		}
	}
}

// pause waits for the next try, and reports false if ctx ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
