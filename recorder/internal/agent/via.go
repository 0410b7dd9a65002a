package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const (
	// exitWithin is how long a command gets to end by itself once its link has.
	exitWithin = 2 * time.Second
	// redialAfter keeps a host that is starting up from being flooded with logins.
	redialAfter = 500 * time.Millisecond
)

// Via is the host.Host behind a user's command, such as "ssh host1". Open starts
// an agent if there is none, so a host may be switched off and come back.
type Via struct {
	// Local has the commands and the folder, which stay on this machine: an agent that may be root starts nothing.
	host.Local
	Command string
	Config  Config
	// Timeout bounds the wait for an agent's greeting.
	Timeout time.Duration

	mu     sync.Mutex
	link   *Link
	failed time.Time
	closed bool
	// commands counts those that have not ended.
	commands sync.WaitGroup
}

// Connect starts an agent, unless there is one.
func (v *Via) Connect(ctx context.Context) error {
	_, err := v.connect(ctx)
	return err
}

func (v *Via) connect(ctx context.Context) (*Link, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, errClosed
	} else if v.link != nil && v.link.Err() == nil {
		return v.link, nil
	}
	time.Sleep(redialAfter - time.Since(v.failed))
	link, err := v.dial(ctx)
	if err != nil {
		v.failed = time.Now()
		return nil, fmt.Errorf("the agent %s did not start: %w", v.Config.Name, err)
	}
	v.link = link
	return link, nil
}

func (v *Via) dial(ctx context.Context) (*Link, error) {
	p, err := server.StartPiped(v.Command, "stampede-record", "--agent")
	if err != nil {
		return nil, device.Unusable(err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, v.Timeout, fmt.Errorf("it sent no greeting within %v (--start-timeout); it cannot ask for a password, so use a key, or run `sudo -v` first", v.Timeout))
	defer cancel()
	link, err := Dial(ctx, p.Stdout, p.Stdin, v.Config)
	if err != nil {
		p.Hangup(exitWithin)
		return nil, diagnose(p, err)
	}
	v.commands.Go(func() {
		<-link.Lost()
		p.Hangup(exitWithin)
	})
	return link, nil
}

// diagnose says why a command that has ended gave no link.
func diagnose(p *server.Piped, err error) error {
	const notExecutable, notFound = 126, 127
	if errors.Is(err, device.ErrUnusable) {
		return err
	} else if !errors.Is(err, errNoGreeting) {
		return p.Explain(err)
	}
	said, ended := p.Explain(err).Error(), p.Exit()
	switch {
	// Unlike a shell, sudo and kubectl exit with 1.
	case ended.Status == notFound, ended.Status == notExecutable,
		strings.Contains(said, "stampede-record") && strings.Contains(said, "not found"):
		return device.Unusable(p.Explain(errors.New("a program was not found: install stampede-record on that host's PATH, " +
			"or end --via with `env PATH=FOLDER:$PATH`")))
	}
	return p.Explain(fmt.Errorf("%w, and the command ended with %w", err, ended))
}

// Open has the agent open an address.
func (v *Via) Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	link, err := v.connect(ctx)
	if err != nil {
		return nil, err
	}
	return link.Open(ctx, address, o, stamps)
}

// Ask fails at once if there is no agent.
func (v *Via) Ask(ctx context.Context, q host.Question) (host.Answer, error) {
	v.mu.Lock()
	link := v.link
	v.mu.Unlock()
	if link == nil {
		return host.Answer{}, device.Mark(errNoGreeting, volume.ErrLinkLost)
	}
	return link.Ask(ctx, q)
}

// Close ends the link, and waits until no process of the command is left.
func (v *Via) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed = true; v.link != nil {
		v.link.Close()
	}
	v.commands.Wait()
}
