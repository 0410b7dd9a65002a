package agent

// How the agent carries out commands: each on the goroutine of its client, or all from the event loop that reads the link.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// sender carries out the commands of one client on one path.
type sender struct {
	// busy is set from a command's arrival until just before its reply, and guards the rest.
	busy    atomic.Bool
	command command
	tag     uint32
	// due feeds a goroutine, and is nil until one is needed.
	due chan struct{}
}

func (s *session) command(f frame) error {
	c, err := parseCommand(f.body)
	if err != nil {
		return err
	}
	s.pathsMu.Lock()
	defer s.pathsMu.Unlock()
	p := s.paths[c.handle]
	if p == nil {
		s.fail(f.tag, device.NoReply(errors.New("the path is closed")))
		return nil
	} else if err := c.check(p.info, p.readOnly); err != nil {
		return err
	} else if !c.offeredBy(p.info) {
		// A server may offer less after a restart, so this does not end the link.
		s.fail(f.tag, syscall.EOPNOTSUPP)
		return nil
	}
	// Also for the reads in flight, which may come to see what is written now.
	p.stamps.Raise(c.issued)
	me := &p.senders[c.client]
	if me.busy.Swap(true) {
		return fmt.Errorf("client %d has several commands in flight", c.client)
	}
	me.command, me.tag = c, f.tag
	if (c.Op == formats.Read || c.Op == formats.Write) && c.LengthBytes <= volume.OwnBufferBytes && s.input.loopsFor(p) {
		s.input.loop.Go(c.client, func() { s.queue(me.carryOut(p)) })
		return nil
	}
	if me.due == nil {
		me.due = make(chan struct{}, 1)
		go func() {
			for range me.due {
				s.send(me.carryOut(p))
			}
		}()
	}
	me.due <- struct{}{}
	return nil
}

// carryOut returns the reply.
func (me *sender) carryOut(p volume.Path) frame {
	defer me.busy.Store(false)
	c := &me.command
	p.Prepare(c.client, c.Command)
	defer p.Release(c.client)
	if err := p.Do(c.client); err != nil {
		return failed(me.tag, err)
	} else if !c.sees() {
		return frame{kindDone, me.tag, nil}
	}
	seen := p.Seen(c.client)
	if len(seen) > maxRuns {
		return failed(me.tag, fmt.Errorf("the read found more than %d different pieces", maxRuns))
	}
	return frame{kindDone, me.tag, appendRuns(make([]byte, 0, len(seen)*runBytes), seen)}
}

// input is the link as the dispatcher reads it. While that waits, it runs the event loop of one path.
type input struct {
	io.Reader
	// flush sends the replies of a batch.
	flush func()
	// loop is nil if the path has none.
	path *openPath
	loop device.Loop
}

// loopsFor reports whether there is a loop for p. The first path that was opened for one has it.
func (in *input) loopsFor(p *openPath) bool {
	if _, isFile := in.Reader.(*os.File); isFile && in.path == nil && p.looped {
		in.path, in.loop = p, device.NewLoop(p.Path)
	}
	return in.path == p && in.loop != nil
}

func (in *input) Read(b []byte) (int, error) {
	if in.loop != nil {
		in.loop.UntilReadable(int(in.Reader.(*os.File).Fd()), in.flush)
	}
	return in.Reader.Read(b)
}

func (in *input) close() {
	if in.loop != nil {
		in.loop.Close()
	}
}
