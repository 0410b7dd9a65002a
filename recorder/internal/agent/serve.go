package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// helloWithin allows for a recorder that is busy starting other agents.
const helloWithin = time.Minute

// Serve is the agent. It returns when the link or ctx ends, with an error unless
// the recorder closed the link, and leaves behind any request that hangs.
func Serve(ctx context.Context, in io.Reader, out io.Writer, h host.Volumes, procedures Handlers) error {
	if err := greet(out); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &session{host: h, procedures: procedures, paths: map[handle]*openPath{}, questions: make(chan struct{}, maxQuestions)}
	s.stream = newStream(&s.input)
	s.input = input{Reader: in, flush: s.flush}
	s.start(out, helloWithin)
	context.AfterFunc(ctx, func() { s.end(errors.New("the agent was told to stop")) })
	go func() {
		s.end(s.dispatch(ctx))
		s.input.close()
	}()
	<-s.ended
	cancel()
	s.closeAll()
	if errors.Is(s.err, errClosed) {
		return nil
	}
	return fmt.Errorf("the link to the recorder ended: %w", s.err)
}

// session is the agent's end of a link.
type session struct {
	*stream
	input      input
	host       host.Volumes
	procedures Handlers
	hello      hello
	questions  chan struct{}

	pathsMu sync.Mutex
	// paths holds nil for a handle that is being opened, and is nil itself after the end.
	paths map[handle]*openPath
}

type openPath struct {
	volume.Path
	info             device.Info
	stamps           *stamp.Source
	readOnly, looped bool
	senders          [volume.MaxClients]sender
}

func (s *session) dispatch(ctx context.Context) error {
	f, err := s.receive(maxCallBytes)
	if err != nil {
		return err
	} else if f.kind != kindHello || json.Unmarshal(f.body, &s.hello) != nil {
		return errors.New("it did not begin with a recorder's hello")
	}
	s.setSilenceLimit(s.hello.SilenceLimit)
	for err == nil {
		if f, err = s.receive(maxCallBytes); err != nil {
			break
		}
		switch f.kind {
		case kindCommand:
			err = s.command(f)
		case kindOpen:
			err = answer(s, f, func(o opening) (device.Info, error) { return s.open(ctx, o) })
		case kindClose:
			err = answer(s, f, func(h handle) (struct{}, error) { return struct{}{}, s.close(h) })
		case kindAsk:
			err = answer(s, f, func(q host.Question) (host.Answer, error) { return s.host.Ask(ctx, q) })
		case kindInvoke:
			err = answer(s, f, func(i invocation) (json.RawMessage, error) { return s.procedures.invoke(ctx, i) })
		default:
			err = fmt.Errorf("it carried a frame of kind %d", f.kind)
		}
	}
	return err
}

// answer works on a call in the background, since any may hang with its device.
func answer[Call, Reply any](s *session, f frame, work func(Call) (Reply, error)) error {
	var call Call
	if err := json.Unmarshal(f.body, &call); err != nil {
		return fmt.Errorf("it carried a malformed call: %w", err)
	}
	select {
	case s.questions <- struct{}{}:
	default:
		return fmt.Errorf("it carried more than %d calls at once", maxQuestions)
	}
	go func() {
		reply, err := work(call)
		if <-s.questions; err != nil {
			s.fail(f.tag, err)
		} else {
			s.send(jsonFrame(kindDone, f.tag, reply))
		}
	}()
	return nil
}

func failed(tag uint32, err error) frame { return jsonFrame(kindFailed, tag, failureOf(err)) }

func (s *session) fail(tag uint32, err error) { s.send(failed(tag, err)) }

func (s *session) open(ctx context.Context, o opening) (device.Info, error) {
	s.pathsMu.Lock()
	_, taken := s.paths[o.Handle]
	refused := taken || s.paths == nil || len(s.paths) >= maxOpenPaths
	if !refused {
		s.paths[o.Handle] = nil
	}
	s.pathsMu.Unlock()
	if refused {
		return device.Info{}, fmt.Errorf("an agent keeps at most %d paths open, each under a handle of its own", maxOpenPaths)
	}
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Timeout)
		defer cancel()
	}
	stamps := stamp.NewSource(o.RunID)
	path, err := s.host.Open(ctx, o.Address, o.Options, stamps)

	s.pathsMu.Lock()
	defer s.pathsMu.Unlock()
	if err != nil {
		delete(s.paths, o.Handle)
		return device.Info{}, err
	} else if s.paths == nil {
		return device.Info{}, errors.Join(errClosed, path.Close())
	}
	s.paths[o.Handle] = &openPath{Path: path, info: path.Info(), stamps: stamps, readOnly: o.Options.ReadOnly, looped: o.Options.Looped}
	return path.Info(), nil
}

func (s *session) close(h handle) error {
	s.pathsMu.Lock()
	p := s.paths[h]
	if p != nil {
		delete(s.paths, h)
	}
	s.pathsMu.Unlock()
	return p.close()
}

func (s *session) closeAll() {
	s.pathsMu.Lock()
	paths := s.paths
	s.paths = nil
	s.pathsMu.Unlock()
	for _, p := range paths {
		_ = p.close() // nobody is left to tell
	}
}

// close is for a path that has left the session's table.
func (p *openPath) close() error {
	if p == nil {
		return nil
	}
	for i := range p.senders {
		if due := p.senders[i].due; due != nil {
			close(due)
		}
	}
	return p.Close()
}
