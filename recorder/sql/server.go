package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// server is what all the sessions of a run share.
type server struct {
	classifier
	config  *pgconn.Config
	timeout time.Duration
	// passwords has the one for each host.
	passwords map[endpoint]string
	// version is what it says of itself, if anything.
	version string
	// level, if set, is the default isolation level on which the run relies.
	level Isolation
	// used has the address of every server that was sent an operation.
	used sync.Map
	// dials counts the tries to connect.
	dials atomic.Int64
}

func newServer(o options) (*server, error) {
	config, err := parseDSN(o.DSN)
	if err != nil {
		return nil, err
	}
	passwords, err := passwordsOf(o.DSN, config)
	if err != nil {
		return nil, err
	}
	s := &server{config: config, timeout: o.IOTimeout, passwords: passwords}
	s.classifier = classifier{notCommitted: o.NotCommitted, unknown: o.Unknown, password: secretsOf(config, slices.Collect(maps.Values(passwords)))}
	return s, nil
}

var (
	errReadOnly   = errors.New("the server is read-only")
	errOtherLevel = errors.New("the server has another default isolation level")
	errNoCancel   = errors.New("no request to cancel is ever sent")
)

// opening marks the context of a connection that the recorder asked for.
type opening struct{}

// open tries the DSN's hosts in order, each for a time of its own, and says which one it reached.
func (s *server) open(ctx context.Context) (conn *pgconn.PgConn, address string, err error) {
	s.dials.Add(1)
	config := s.config.Copy()
	config.ConnectTimeout = min(cmp.Or(config.ConnectTimeout, s.timeout), s.timeout)
	endpoints := endpointsOf(config)
	if deadline, ok := ctx.Deadline(); ok {
		config.ConnectTimeout = max(min(config.ConnectTimeout, time.Until(deadline)/time.Duration(len(endpoints))), 1)
	}
	// The driver looks all the hosts up before it dials the first.
	resolved := map[string][]string{}
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		addresses, err := s.config.LookupFunc(ctx, host)
		resolved[host] = append(resolved[host], addresses...)
		return addresses, err
	}
	config.DialFunc = func(ctx context.Context, network, to string) (net.Conn, error) {
		// After a timeout the driver dials by itself, to cancel the statement. PostgreSQL would
		// then stop waiting for its synchronous standby, and show a commit that a failover loses.
		if ctx.Value(opening{}) == nil {
			return nil, errNoCancel
		}
		address, config.Password = to, s.passwordAt(to, resolved)
		return s.config.DialFunc(ctx, network, to)
	}
	config.ValidateConnect = s.validate
	conn, err = pgconn.ConnectConfig(context.WithValue(ctx, opening{}, true), config)
	return conn, address, err
}

// passwordAt is that of the first host which leads to address.
func (s *server) passwordAt(address string, resolved map[string][]string) string {
	for _, e := range endpointsOf(s.config) {
		for _, host := range append([]string{e.host}, resolved[e.host]...) {
			if _, to := pgconn.NetworkAddress(host, e.port); to == address {
				return s.passwords[e]
			}
		}
	}
	return ""
}

// validate turns a standby down, unless target_session_attrs says what to take: one that lags has lost nothing.
func (s *server) validate(ctx context.Context, conn *pgconn.PgConn) error {
	if s.config.ValidateConnect != nil {
		if err := s.config.ValidateConnect(ctx, conn); err != nil {
			return err
		}
	} else if err := takesWrites(ctx, conn); err != nil {
		return err
	}
	if s.level == "" {
		return nil
	}
	level, err := defaultLevel(ctx, conn)
	if err == nil && level != s.level {
		return fmt.Errorf("%w: %s, not %s", errOtherLevel, cmp.Or(level, "an unknown one"), s.level)
	}
	return err
}

func takesWrites(ctx context.Context, conn *pgconn.PgConn) error {
	readOnly, err := ask(ctx, conn, "SHOW transaction_read_only")
	if err != nil || readOnly != "on" {
		return err
	}
	// Pgpool-II may send SHOW to a standby, though it sends writes, and this, to the primary.
	readOnly, err = ask(ctx, conn, "/*NO LOAD BALANCE*/ SELECT current_setting('transaction_read_only')")
	if err != nil || readOnly == "off" {
		return err
	}
	return errReadOnly
}

// defaultLevel is empty if the server does not say.
func defaultLevel(ctx context.Context, conn *pgconn.PgConn) (Isolation, error) {
	name, err := ask(ctx, conn, "SHOW transaction_isolation")
	return spelled(Isolation(printable(name))), err
}

// ask returns the one value of a question, or nothing if the server refuses it.
func ask(ctx context.Context, conn *pgconn.PgConn, question string) (string, error) {
	results, err := conn.Exec(ctx, question).ReadAll()
	switch {
	case err != nil && (conn.IsClosed() || isOutage(err)):
		return "", err
	case len(results) == 0 || len(results[0].Rows) == 0 || len(results[0].Rows[0]) == 0:
		return "", nil
	}
	return string(results[0].Rows[0][0]), nil
}

// isOutage says whether err is about the connection, a conflict, a lack of resources or a shutdown, and so not about the statement.
func isOutage(err error) bool { return !isReply(err) || inClass(err, "08", "40", "53", "57") }
