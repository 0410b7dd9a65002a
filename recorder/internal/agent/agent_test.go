package agent

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/backend"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const diskBytes = 1 << 20

// memory fails at its last sector.
type memory []byte

func (m memory) ReadAt(p []byte, at int64) (int, error) { return copy(p, m[at:]), nil }

func (m memory) WriteAt(p []byte, at int64) (int, error) {
	if at == diskBytes-512 {
		return 0, syscall.ENOSPC
	}
	return copy(m[at:], p), nil
}

// memoryHost has a disk in memory at every address, so that no input reaches a real one.
type memoryHost struct{}

func (memoryHost) Open(_ context.Context, _ string, _ device.Options, stamps *stamp.Source) (volume.Path, error) {
	return volume.Local(backend.New(make(memory, diskBytes), diskBytes, 512), stamps), nil
}

func (memoryHost) Ask(context.Context, host.Question) (host.Answer, error) { return host.Answer{}, nil }

func sectors(op formats.Op, sector, count int64, stamp uint64) volume.Command {
	return volume.Command{Op: op, OffsetBytes: 512 * sector, LengthBytes: 512 * count, BlockBytes: 512, Stamp: stamp}
}

// attach returns an open path, the agent's end of the link, and where its result arrives.
func attach(t *testing.T, o device.Options) (volume.Path, net.Conn, <-chan error) {
	t.Helper()
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- errors.Join(Serve(t.Context(), far, far, memoryHost{}, nil), far.Close()) }()
	link, err := Dial(t.Context(), near, near, Config{Name: "here", SilenceLimit: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	path, err := link.Open(t.Context(), "disk", o, stamp.NewSource(7))
	if err != nil {
		t.Fatal(err)
	}
	return path, far, served
}

func do(p volume.Path, c volume.Command) error {
	p.Prepare(0, c)
	defer p.Release(0)
	return p.Do(0)
}

func TestStampsAndErrorsCrossTheLink(t *testing.T) {
	p, far, _ := attach(t, device.Options{})
	if err := errors.Join(do(p, sectors(formats.Write, 1, 2, 5)), do(p, sectors(formats.Read, 0, 3, 0))); err != nil {
		t.Fatal(err)
	}
	if seen := p.Seen(0); len(seen) != 2 || seen[0] != (formats.Run{Count: 1}) || seen[1] != (formats.Run{Value: 5, Count: 2}) {
		t.Errorf("saw %+v", seen)
	}
	if err := do(p, sectors(formats.Write, diskBytes/512-1, 1, 6)); !errors.Is(err, syscall.ENOSPC) || errors.Is(err, device.ErrNoReply) {
		t.Errorf("the target's own error came as %v", err)
	}
	_ = far.Close()
	if err := do(p, sectors(formats.Write, 0, 1, 7)); !errors.Is(err, volume.ErrLinkLost) || !errors.Is(err, device.ErrNoReply) {
		t.Errorf("a lost link came as %v", err)
	}
}

func TestAnAgentRefusesWhatNoRecorderSends(t *testing.T) {
	for want, c := range map[string]struct {
		options device.Options
		command volume.Command
	}{
		"does not fit":       {command: sectors(formats.Write, diskBytes/512, 1, 1)},
		"opened for reading": {device.Options{ReadOnly: true}, sectors(formats.Zero, 0, 1, 0)},
		"no command":         {command: sectors(formats.Crash, 0, 1, 0)},
	} {
		p, _, served := attach(t, c.options)
		if err := do(p, c.command); !errors.Is(err, volume.ErrLinkLost) {
			t.Errorf("%s: the recorder got %v", want, err)
		} else if err := <-served; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the agent ended with %v", want, err)
		}
	}
}

func TestACommandThatTheTargetDoesNotOfferFails(t *testing.T) {
	p, _, _ := attach(t, device.Options{})
	fua := sectors(formats.Write, 0, 1, 1)
	fua.Flags = formats.FUA
	for _, c := range []volume.Command{fua, sectors(formats.Zero, 0, 1, 0), sectors(formats.Discard, 0, 1, 0), sectors(formats.Extents, 0, 1, 0), {Op: formats.Flush}} {
		if err := do(p, c); !errors.Is(err, syscall.EOPNOTSUPP) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// loopedDisk has a Loop that holds its work until the link is read, and counts it.
type loopedDisk struct {
	device.Device
	held   []func()
	looped atomic.Int64
	closed chan struct{}
}

type loopedHost struct {
	memoryHost
	disk *loopedDisk
}

func (h loopedHost) Open(_ context.Context, _ string, _ device.Options, stamps *stamp.Source) (volume.Path, error) {
	return volume.Local(h.disk, stamps), nil
}

type heldLoop struct{ *loopedDisk }

func (d *loopedDisk) NewLoop() device.Loop { return heldLoop{d} }

func (l heldLoop) Go(_ int, work func()) { l.held = append(l.held, work) }

func (l heldLoop) UntilReadable(_ int, batchDone func()) {
	for _, work := range l.held {
		l.looped.Add(1)
		work()
	}
	l.held = nil
	batchDone()
}

func (l heldLoop) Close() { close(l.closed) }

func TestOnlyShortCommandsOfALoopedPathGoThroughItsLoop(t *testing.T) {
	for looped, want := range map[bool]int64{true: 2, false: 0} {
		disk := &loopedDisk{Device: backend.New(make(memory, diskBytes), diskBytes, 512), closed: make(chan struct{})}
		in, to, inErr := os.Pipe()
		from, out, outErr := os.Pipe()
		if err := errors.Join(inErr, outErr); err != nil {
			t.Fatal(err)
		}
		go func() { _ = errors.Join(Serve(t.Context(), in, out, loopedHost{disk: disk}, nil), out.Close()) }()
		link, err := Dial(t.Context(), from, to, Config{SilenceLimit: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		p, err := link.Open(t.Context(), "disk", device.Options{Looped: looped}, stamp.NewSource(7))
		if err != nil {
			t.Fatal(err)
		}
		const long = volume.OwnBufferBytes/512 + 1
		err = errors.Join(do(p, sectors(formats.Write, 0, long, 4)), do(p, sectors(formats.Write, 1, 1, 5)), do(p, sectors(formats.Read, 0, 2, 0)))
		if seen := p.Seen(0); err != nil || !slices.Equal(seen, []formats.Run{{Value: 4, Count: 1}, {Value: 5, Count: 1}}) || disk.looped.Load() != want {
			t.Errorf("looped %v: saw %+v and %v, with %d commands in the loop", looped, seen, err, disk.looped.Load())
		}
		if err := to.Close(); err != nil {
			t.Fatal(err)
		} else if looped {
			<-disk.closed
		}
	}
}

func TestGreetings(t *testing.T) {
	for greeting, want := range map[string]string{
		"stampede-agent 2 v1.2.0 linux 6.12\n":         "",
		"stampede-agent 2 (devel) linux 6.12\n":        "",
		"stampede-agent 2 v1.1.0 linux 6.12\n":         "same version",
		"stampede-agent 0 v1.2.0 linux 6.12\n":         "same version",
		"stampede-agent 2 v1.2.0 linux 6.12\r\n":       "terminal",
		"\x1b[31mHi stampede-agent 2 v1.2.0 linux\n":   `"\x1b[31mHi" came`,
		strings.Repeat("x", 2*maxGreetingBytes) + "\n": "login script",
	} {
		_, err := readGreeting(bufio.NewReader(strings.NewReader(greeting)), "v1.2.0")
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.60q: got %v, want %q", greeting, err, want)
		}
	}
}

// frames cuts a fuzzer's input at each 0xfe, and gives every part a good checksum, which the fuzzer would never find. A part of no known kind stays raw.
func frames(input []byte) (stream []byte) {
	for i, part := range bytes.Split(input, []byte{0xfe}) {
		if len(part) > 0 && part[0] <= byte(kindFailed) {
			stream = frame{kind(part[0]), uint32(i + 1), part[1:]}.append(stream)
		} else {
			stream = append(stream, part...)
		}
	}
	return stream
}

func seed(parts ...frame) (input []byte) {
	for _, f := range parts {
		input = append(append(append(input, byte(f.kind)), f.body...), 0xfe)
	}
	return input
}

// afterOpening holds a stream back until the other side has sent its part of an opening.
type afterOpening struct {
	written chan struct{}
}

func (a afterOpening) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("Address")) || bytes.Contains(p, []byte("SizeBytes")) {
		select {
		case a.written <- struct{}{}:
		default:
		}
	}
	return len(p), nil
}

func (a afterOpening) Read([]byte) (int, error) {
	<-a.written
	return 0, io.EOF
}

func FuzzAgent(f *testing.F) {
	f.Add(seed(
		frame{kind: kindCommand, body: command{Command: sectors(formats.Write, 1, 2, 5), handle: 1}.append(nil)},
		frame{kind: kindCommand, body: command{Command: sectors(formats.Read, 8, 3, 0), handle: 1, client: 1}.append(nil)},
		jsonFrame(kindAsk, 0, host.Question{Topic: host.Served}), jsonFrame(kindOpen, 0, opening{Handle: 2}), jsonFrame(kindClose, 0, 1),
	))
	opened := jsonFrame(kindOpen, 0, opening{Handle: 1, Address: "nbd://unused"}).append(jsonFrame(kindHello, 0, hello{}).append(nil))
	f.Fuzz(func(t *testing.T, input []byte) {
		gate := afterOpening{written: make(chan struct{}, 1)}
		// Any error will do. It must end, without a panic.
		_ = Serve(t.Context(), io.MultiReader(bytes.NewReader(opened), gate, bytes.NewReader(frames(input))), gate, memoryHost{}, nil)
	})
}

func FuzzRecordersEnd(f *testing.F) {
	f.Add(seed(jsonFrame(kindDone, 0, device.Info{SizeBytes: diskBytes})), appendRuns(nil, []formats.Run{{Count: 1}, {Value: 5, Count: 2}}))
	f.Add(seed(jsonFrame(kindFailed, 0, failure{Text: "\x1b", Errno: "EIO", Marks: 3})), []byte{})
	f.Fuzz(func(t *testing.T, input, reply []byte) {
		gate := afterOpening{written: make(chan struct{}, 1)}
		from := io.MultiReader(strings.NewReader("stampede-agent 2 (devel) linux\n"), gate, bytes.NewReader(frames(input)))
		link, err := Dial(t.Context(), from, gate, Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer link.Close()
		if _, err := link.Open(t.Context(), "disk", device.Options{}, stamp.NewSource(7)); err != nil && strings.Contains(err.Error(), "\x1b") {
			t.Errorf("an agent can steer the terminal: %q", err)
		}
		runs, err := parseRuns(nil, reply, 3)
		var blocks int64
		for _, r := range runs {
			blocks += int64(r.Count)
		}
		if err == nil && (blocks != 3 || !bytes.Equal(appendRuns(nil, runs), reply)) {
			t.Errorf("took %+v for 3 blocks", runs)
		}
	})
}
