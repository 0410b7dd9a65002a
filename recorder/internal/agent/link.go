package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// Config describes a link.
type Config struct {
	// Name says in messages where the agent is.
	Name string
	// SilenceLimit is the silence after which either side takes the link for lost.
	SilenceLimit time.Duration
	// Tethered says that the link ends at once when its machine does, so a silence is only ever load.
	Tethered bool
}

// Link is the recorder's end, and the host.Volumes of the agent's machine. Once it is lost, it stays so.
type Link struct {
	*stream
	config  Config
	system  string
	handles atomic.Uint32

	callsMu sync.Mutex
	// calls await their replies. It is nil once the link is lost.
	calls map[uint32]*call
	tag   uint32
}

// call may be used again once it has returned.
type call struct {
	// replied gets the kind of the reply, or is closed when the link is lost.
	replied chan kind
	body    []byte
}

func newCall() *call { return &call{replied: make(chan kind, 1)} }

// Dial awaits an agent's greeting. Whether or not it fails, the caller closes the streams, after Lost if it does not.
func Dial(ctx context.Context, from io.Reader, to io.Writer, c Config) (*Link, error) {
	l := &Link{stream: newStream(from), config: c, calls: map[uint32]*call{}}
	greeted := make(chan error, 1)
	go func() {
		var err error
		l.system, err = readGreeting(l.in, version())
		greeted <- err
	}()
	select {
	case err := <-greeted:
		if err != nil {
			return nil, err
		}
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	l.send(jsonFrame(kindHello, 0, hello{c.SilenceLimit}))
	l.start(to, c.SilenceLimit)
	go func() { l.end(l.deliver()) }()
	go l.abandon()
	return l, nil
}

// Lost is closed when the link has ended.
func (l *Link) Lost() <-chan struct{} { return l.ended }

// Err is nil until the link is lost, and then wraps volume.ErrLinkLost and device.ErrNoReply.
func (l *Link) Err() error {
	select {
	case <-l.ended:
		return device.NoReply(device.Mark(fmt.Errorf("the link to the agent %s was lost: %w", l.config.Name, l.err), volume.ErrLinkLost))
	default:
		return nil
	}
}

// Close ends the link.
func (l *Link) Close() { l.end(errClosed) }

func (l *Link) deliver() error {
	for {
		f, err := l.receive(maxReplyBytes)
		if err != nil {
			return err
		} else if f.kind != kindDone && f.kind != kindFailed {
			return fmt.Errorf("it carried a frame of kind %d", f.kind)
		}
		l.callsMu.Lock()
		c := l.calls[f.tag]
		delete(l.calls, f.tag)
		l.callsMu.Unlock()
		if c == nil {
			return errors.New("it carried a reply to no call")
		}
		c.body = append(c.body[:0], f.body...)
		c.replied <- f.kind
	}
}

func (l *Link) abandon() {
	<-l.ended
	l.callsMu.Lock()
	defer l.callsMu.Unlock()
	for _, c := range l.calls {
		close(c.replied)
	}
	l.calls = nil
}

// roundTrip leaves the body of a successful reply in c.
func (l *Link) roundTrip(c *call, f frame) error {
	l.callsMu.Lock()
	if l.calls == nil {
		l.callsMu.Unlock()
		return l.Err()
	}
	// A request that hangs keeps its tag while the others wrap around.
	for l.tag++; l.calls[l.tag] != nil; {
		l.tag++
	}
	f.tag, l.calls[l.tag] = l.tag, c
	l.callsMu.Unlock()
	l.send(f)
	switch <-c.replied {
	case kindDone:
		return nil
	case kindFailed:
		var cause failure
		if err := l.decode(c, &cause); err != nil {
			return err
		}
		return cause.asError()
	}
	return l.Err()
}

func (l *Link) decode(c *call, into any) error {
	if err := json.Unmarshal(c.body, into); err != nil {
		l.end(fmt.Errorf("it carried a malformed reply: %w", err))
		return l.Err()
	}
	return nil
}

// ask makes a call that is not a command. If ctx ends first, undo is called after a reply that was not a failure.
func ask[Reply any](ctx context.Context, l *Link, f frame, undo func()) (Reply, error) {
	var reply, none Reply
	if len(f.body) > maxCallBytes {
		return none, device.Unusable(fmt.Errorf("an agent takes calls of up to %d bytes, and this address makes one of %d", maxCallBytes, len(f.body)))
	}
	done, gone := make(chan error), ctx.Done()
	go func() {
		c := newCall()
		err := l.roundTrip(c, f)
		if err == nil {
			err = l.decode(c, &reply)
		}
		select {
		case done <- err:
		case <-gone:
			if err == nil && undo != nil {
				undo()
			}
		}
	}()
	select {
	case err := <-done:
		return reply, err
	case <-gone:
		return none, fmt.Errorf("the agent %s did not answer: %w", l.config.Name, context.Cause(ctx))
	}
}

// Ask asks the agent.
func (l *Link) Ask(ctx context.Context, q host.Question) (host.Answer, error) {
	return ask[host.Answer](ctx, l, jsonFrame(kindAsk, 0, q), nil)
}

// Open has the agent open an address.
func (l *Link) Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	if !utf8.ValidString(address) {
		return nil, device.Unusable(fmt.Errorf("an agent takes only addresses in UTF-8, and not %q", address))
	}
	p := &path{link: l, handle: handle(l.handles.Add(1)), stamps: stamps}
	call := opening{Handle: p.handle, Address: address, Options: o, RunID: stamps.RunID()}
	if deadline, ok := ctx.Deadline(); ok {
		call.Timeout = max(time.Until(deadline), 1)
	}
	info, err := ask[device.Info](ctx, l, jsonFrame(kindOpen, 0, call), func() { _ = p.Close() })
	if err != nil {
		return nil, err
	}
	if p.info = info; info.Settings == nil {
		p.info.Settings = map[string]string{}
	}
	p.info.Settings["agent"] = l.system
	return p, nil
}
