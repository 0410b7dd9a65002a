package drive

import (
	"fmt"
	"slices"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// proveFor is how long a path gets to show a stamp.
const proveFor = 3 * time.Second

// ProvePaths makes sure that every path leads to the same volume as the first. It must come before any other request.
func (e *Engine) ProvePaths() error {
	err := e.proveOneVolume(e.connection.Load())
	if err != nil {
		e.Abort(err)
	}
	return e.ended()
}

// proveOneVolume writes through the first path alone, so that a path to another volume is never written.
func (e *Engine) proveOneVolume(conn *connection) error {
	if len(conn.paths) == 1 {
		return nil
	}
	proved := make(chan error, 1)
	go func() { proved <- e.showStamps(conn) }()
	select {
	case err := <-proved:
		return err
	case <-e.ctx.Done():
		return e.ended()
	}
}

func (e *Engine) showStamps(conn *connection) error {
	defer e.actions.Pause()()
	unproved := map[int]volume.Path{}
	for i, path := range conn.paths[1:] {
		unproved[i+1] = path
	}
	var written []Span
	oldest := e.config.Stamps.Issued() + 1
	// The wait between a write and its read grows, so that a path that lags shows a stamp too, and is then judged.
	for wait, deadline := time.Duration(0), time.Now().Add(proveFor); time.Now().Before(deadline) || len(written) < 3; wait = 2*wait + time.Millisecond {
		block := e.unreadBlock()
		written = append(written, block)
		// The log has any failure, and the reads show what came of it.
		_ = e.send(conn, conn.paths[0], e.ownClient(), Op{Kind: formats.Write, Span: block})
		if e.Info().Flush {
			_ = e.send(conn, conn.paths[0], e.ownClient(), Op{Kind: formats.Flush})
		}
		if err := e.Pause(min(wait, proveFor/4)); err != nil {
			return err
		}
		for i, path := range unproved {
			if slices.ContainsFunc(written, func(s Span) bool { return e.showsStamp(path, s, oldest) }) {
				delete(unproved, i)
			}
		}
		if len(unproved) == 0 {
			return nil
		}
	}
	first := len(conn.paths)
	for i := range unproved {
		first = min(first, i)
	}
	return SetupError{&OtherVolumeError{Path: first, Stamps: len(written)}}
}

// OtherVolumeError says that a path showed none of the stamps written through the first.
type OtherVolumeError struct{ Path, Stamps int }

func (e *OtherVolumeError) Error() string {
	return fmt.Sprintf("path %d showed none of %d stamps that were written and flushed through path 1, so it seems to be another volume, and was left unwritten", e.Path+1, e.Stamps)
}

// unreadBlock picks a block that no path is likely to have in a cache.
func (e *Engine) unreadBlock() Span {
	const cacheLineBytes, tries = 1 << 20, 100
	all, margin := e.Range(), cacheLineBytes/e.config.BlockBytes
	for try := 1; ; try++ {
		s := Span{all.Block + e.random().Int64N(all.Count), 1}
		if try == tries || !e.everRead.overlaps(s.Widened(margin>>(try/8)).Within(all)) {
			e.everRead.add(s)
			return s
		}
	}
}

// showsStamp reads a block outside the log: until a path has shown a stamp, what it holds says nothing about the volume.
func (e *Engine) showsStamp(path volume.Path, block Span, oldest uint64) bool {
	id, op := e.ownClient(), Op{Kind: formats.Read, Span: block}
	path.Prepare(id, e.command(op))
	defer path.Release(id)
	hung := time.AfterFunc(e.config.IOTimeout, func() {
		e.Abort(fmt.Errorf("a path gave no answer in %v to the read that shows it is the same volume", e.config.IOTimeout))
	})
	defer hung.Stop()
	if path.Do(id) != nil {
		return false
	}
	seen := path.Seen(id)[0]
	// Any other volume may hold anonymous data.
	return seen.Content == formats.Stamped && seen.Value >= oldest && formats.Stamp(seen.Value).Pattern() == formats.Unique
}
