package sql

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
)

// front is the server as an action.Service sees it. One that is starting, or is a standby, does not count as there.
func (s *server) front() action.Front {
	answers := func(ctx context.Context) error {
		probe := session{server: s}
		defer probe.close()
		return probe.connect(ctx)
	}
	return action.Front{
		Name: describeTarget(s.config), Mask: s.password.Mask,
		Answers: func(ctx context.Context) (bool, error) {
			// The host of a server that was killed may have gone with it.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return answers(ctx) == nil, nil
		},
		Served: func(ctx context.Context) (bool, error) {
			err := answers(ctx)
			if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
				return false, errors.New("it neither answered nor refused in time")
			}
			// One that has no connection to spare is there all the same.
			return err == nil || inClass(err, "53"), nil
		},
		// A wrong user, password or setting.
		Fatal: func(err error) bool { return inClass(err, "28", undefinedObject) },
	}
}

// addresses has each of the DSN's hosts in the form of a link's.
func (s *server) addresses() (list []string) {
	for _, e := range endpointsOf(s.config) {
		network, address := pgconn.NetworkAddress(e.host, e.port)
		if network == "unix" {
			address = "unix:" + address
		}
		list = append(list, address)
	}
	return list
}

// load is the clients as an action.Load. They reconnect by themselves after any
// outage, so it has only to keep them away while the server stops and starts.
type load struct {
	clients []*client
	runner  *action.Runner
	// readBack is done on the first client after each outage, before the others go on.
	readBack func()
	// turns has one unit for each client. All are taken while the load is stopped.
	turns   *semaphore.Weighted
	stopped bool
	// dialled is the count of dials when the action began.
	dialled int64
	resumed atomic.Pointer[time.Time]
}

// admit runs one turn of a client, once the load may go on.
func (l *load) admit(ctx context.Context, turn func() error) error {
	if err := l.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turns.Release(1)
	return turn()
}

// excused says whether an outage would be the run's own doing.
func (l *load) excused() bool { return l.runner.Acting() || l.runner.Excused() }

func (l *load) resumedAfter(t time.Time) bool {
	resumed := l.resumed.Load()
	return resumed != nil && resumed.After(t)
}

func (l *load) Expect(*action.Action) { l.dialled = l.clients[0].dials.Load() }

// Disturbed goes by the clients' tries to connect again, or asks in their place if they have nothing left to send.
func (l *load) Disturbed(limit time.Duration) bool {
	dials := &l.clients[0].dials
	for deadline := time.Now().Add(limit); dials.Load() == l.dialled && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if l.idleAndDropped() {
			return true
		}
	}
	return dials.Load() != l.dialled
}

func (l *load) idleAndDropped() bool {
	all := int64(len(l.clients))
	if !l.turns.TryAcquire(all) {
		return false
	}
	defer l.turns.Release(all)
	c := l.clients[0]
	if !c.connected() {
		return false
	}
	_, _ = c.query("SELECT 1", nil) // Only the connection's fate matters.
	return !c.connected()
}

// Disconnect always lets the turns end. Each has its deadline, and logs its own outcome.
func (l *load) Disconnect(bool) (quiet bool, cutOff []formats.Event) {
	if !l.stopped {
		l.stopped = l.turns.Acquire(context.Background(), int64(len(l.clients))) == nil
	}
	for _, c := range l.clients {
		c.close()
	}
	return true, nil
}

func (l *load) Connect(ctx context.Context) error { return l.clients[0].connect(ctx) }

func (l *load) Resume() error {
	l.readBack()
	l.resumed.Store(new(time.Now()))
	l.stopped = false
	l.turns.Release(int64(len(l.clients)))
	return nil
}
