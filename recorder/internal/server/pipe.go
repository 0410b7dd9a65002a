package server

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
)

// pipe copies what commands write to w into a transcript, until none of them holds it any more.
type pipe struct {
	w       *os.File
	drained chan struct{}
	// marker is what catchUp sends, and lastLine gets the line before it.
	marker   []byte
	lastLine chan []byte
}

func newPipe(to *transcript) (*pipe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{w: w, drained: make(chan struct{}), marker: fmt.Appendf(nil, "\x00%016x", rand.Uint64()), lastLine: make(chan []byte, 1)}
	go func() {
		defer close(p.drained)
		defer r.Close()
		lines := stream{to: to}
		defer lines.endLine()
		// No pipe holds more unless it is enlarged, so a read does not split the marker.
		buffer := make([]byte, 1<<20)
		for {
			n, err := r.Read(buffer)
			before, after, found := bytes.Cut(buffer[:n], p.marker)
			lines.write(before)
			if found {
				lines.endLine()
				p.lastLine <- bytes.Clone(lines.last)
				lines.write(after)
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
func (p *pipe) catchUp() (lastLine []byte) {
	defer p.w.Close()
	if _, err := p.w.Write(p.marker); err != nil {
		return nil
	}
	return <-p.lastLine
}
