package server

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
)

// pipe copies what commands write to w until none of them holds it any more.
type pipe struct {
	w       *os.File
	drained chan struct{}
	// marker is what catchUp sends, and marked is closed when that has arrived.
	marker []byte
	marked chan struct{}
}

func newPipe(to io.Writer) (*pipe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{w: w, drained: make(chan struct{}), marker: fmt.Appendf(nil, "\x00%016x", rand.Uint64()), marked: make(chan struct{})}
	go func() {
		defer close(p.drained)
		defer r.Close()
		// No pipe holds more unless it is enlarged, so a read does not split the marker.
		buffer := make([]byte, 1<<20)
		for {
			n, err := r.Read(buffer)
			before, after, found := bytes.Cut(buffer[:n], p.marker)
			_, _ = to.Write(append(before, after...)) // the writers here never fail
			if found {
				close(p.marked)
			}
			if err != nil {
				return
			}
		}
	}()
	return p, nil
}

// catchUp waits until all that has been written is copied, and closes the recorder's own writing end.
// The pipe's end would not tell, since a process in the background may hold it.
func (p *pipe) catchUp() {
	if _, err := p.w.Write(p.marker); err == nil {
		<-p.marked
	}
	_ = p.w.Close() // nothing is buffered
}
