package child

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
)

// linkDescriptor is the first after standard error.
const linkDescriptor = 3

// Link carries messages between the two processes. Receive fails once the other has ended.
type Link struct {
	socket  *os.File
	decoder *json.Decoder
	calling sync.Mutex
}

func newLink(fd int) *Link {
	_ = syscall.SetNonblock(fd, true) // it only spares a thread
	socket := os.NewFile(uintptr(fd), "link")
	return &Link{socket: socket, decoder: json.NewDecoder(socket)}
}

// Send sends a message.
func (l *Link) Send(message any) error { return json.NewEncoder(l.socket).Encode(message) }

// Receive waits for a message.
func (l *Link) Receive(message any) error { return l.decoder.Decode(message) }

// Call sends a request and waits for its reply.
func (l *Link) Call(request, reply any) error {
	l.calling.Lock()
	defer l.calling.Unlock()
	if err := l.Send(request); err != nil {
		return err
	}
	return l.Receive(reply)
}

// Process is a running part.
type Process struct {
	*Link
	cmd *exec.Cmd
}

// Start starts the part that gave this name to Main. It gets a process group of its own, out of reach of Ctrl-C.
func Start(name string, stdin io.Reader, stdout, stderr io.Writer) (*Process, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	ours, theirs := newLink(pair[0]), os.NewFile(uintptr(pair[1]), "link")
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name},
		Stdin: stdin, Stdout: stdout, Stderr: stderr, ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		ours.Hangup()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &Process{ours, cmd}, nil
}

// Pid is the id of the process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Hangup closes the link, as the end of this process would.
func (l *Link) Hangup() {
	_ = l.socket.Close() // nothing is buffered
}

// Close hangs up and waits for the process to end.
func (p *Process) Close() error {
	p.Hangup()
	return p.cmd.Wait()
}

// Main runs the part and exits, if this process was started under its name. Otherwise it does nothing.
func Main(name string, part func(*Link)) {
	if len(os.Args) != 1 || os.Args[0] != name {
		return
	}
	syscall.CloseOnExec(linkDescriptor)
	// The part ends when its link does. Unlike ignoring a signal, catching it is not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	part(newLink(linkDescriptor))
	// os.Exit would linger for a second under the race detector.
	syscall.Exit(0)
}
