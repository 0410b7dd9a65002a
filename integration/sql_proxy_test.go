//go:build integration

package integration

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

// sqlProxy passes queries to a real server one at a time, and lets a test interfere with each.
type sqlProxy struct {
	// sqlCluster is the server as it is reached through the proxy.
	sqlCluster
	// refusals is the number of connections still to be turned away.
	refusals atomic.Int64
}

// sqlExchange is one query on its way.
type sqlExchange struct {
	query  string
	server *pgproto3.Frontend
	client net.Conn
}

// sqlMeddler returns the reply for the client, or nil to cut the connection.
type sqlMeddler func(x sqlExchange) []byte

func (c sqlCluster) proxy(t *testing.T, meddle sqlMeddler) *sqlProxy {
	t.Helper()
	socket := func(port int) string { return filepath.Join(c.dir, fmt.Sprint(".s.PGSQL.", port)) }
	p := &sqlProxy{sqlCluster: c}
	p.port = 6000 + int(sqlNames.Add(1))
	listener, err := net.Listen("unix", socket(p.port))
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer client.Close()
				if p.refusals.Load() > 0 {
					p.refusals.Add(-1)
				} else if server, err := net.Dial("unix", socket(c.port)); err == nil {
					defer server.Close()
					sqlRelay(client, server, meddle)
				}
			})
		}
	})
	return p
}

func sqlRelay(client, server net.Conn, meddle sqlMeddler) {
	from := pgproto3.NewBackend(client, client)
	x := sqlExchange{server: pgproto3.NewFrontend(server, server), client: client}
	first, _ := from.ReceiveStartupMessage()
	startup, ok := first.(*pgproto3.StartupMessage)
	if !ok {
		return
	}
	x.server.Send(startup)
	for reply, _ := x.await(); reply != nil; reply = meddle(x) {
		if _, err := client.Write(reply); err != nil {
			return
		}
		message, _ := from.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return
		}
		x.query = query.String
	}
}

// await collects the server's messages until it is ready again. The tag is empty after an error.
func (x sqlExchange) await() (reply []byte, tag string) {
	for err := x.server.Flush(); err == nil; {
		var message pgproto3.BackendMessage
		if message, err = x.server.Receive(); err == nil {
			reply, err = message.Encode(reply)
		}
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			tag = string(m.CommandTag)
		case *pgproto3.ErrorResponse:
			tag = ""
		case *pgproto3.ReadyForQuery:
			return reply, tag
		}
	}
	return nil, ""
}

func (x sqlExchange) ask(query string) (reply []byte, tag string) {
	x.server.Send(&pgproto3.Query{String: query})
	return x.await()
}

func (x sqlExchange) pass() []byte {
	reply, _ := x.ask(x.query)
	return reply
}

// isUpdate says whether the query is an attempt of the update action.
func (x sqlExchange) isUpdate() bool { return strings.Contains(x.query, "v = v + 1 WHERE id = 1") }

func (x sqlExchange) commits() bool { return x.query == "COMMIT" || x.isUpdate() }

// outwait returns when the client has given up on its connection.
func (x sqlExchange) outwait() { _, _ = io.CopyN(io.Discard, x.client, 1) }

// sqlError is a whole reply from a server that is in no transaction.
func sqlError(code, message string) []byte {
	reply, _ := (&pgproto3.ErrorResponse{Severity: "ERROR", Code: code, Message: message}).Encode(nil)
	reply, _ = (&pgproto3.ReadyForQuery{TxStatus: 'I'}).Encode(reply)
	return reply
}

// sqlLiar reports an error for every tenth commit that succeeds.
func sqlLiar(code, message string, lies *atomic.Int64) sqlMeddler {
	var commits atomic.Int64
	return func(x sqlExchange) []byte {
		reply, tag := x.ask(x.query)
		if x.commits() && tag != "" && tag != "ROLLBACK" && commits.Add(1)%10 == 0 {
			lies.Add(1)
			return sqlError(code, message)
		}
		return reply
	}
}
