package storage

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// Mount is a folder under the file system. It begins with errors spared.
type Mount struct {
	// name is the folder as the user gave it, and path has no symbolic link.
	name, path string
	daemon     *child.Process
	close      func() error
}

// Open checks the folder, and mounts.
func Open(o Options) (*Mount, error) {
	m := &Mount{name: o.Folder}
	var err error
	if m.path, err = claim(o.Folder, o.Outputs); err != nil {
		return nil, m.wrap(err)
	}
	if m.daemon, err = child.Start(daemonName, nil, nil, os.Stderr); err != nil {
		return nil, m.wrap(err)
	}
	m.close = sync.OnceValue(m.unmount)
	if _, err = m.call(request{Op: opMount, Path: []byte(m.path), Faults: o.Faults, Seed: o.Seed}); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Mount) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--storage %s: %w", m.name, err)
}

func (m *Mount) call(r request) (answer reply, err error) {
	if err = m.daemon.Call(r, &answer); err != nil {
		err = fmt.Errorf("the file system's process has ended: %w", err)
	} else if answer.Failure != "" {
		err = errors.New(answer.Failure)
	}
	return answer, m.wrap(err)
}

// Spare switches errors and ENOSPC off or on. If the server has just started, they stay off a little longer.
func (m *Mount) Spare(spared, started bool) error {
	_, err := m.call(request{Op: opSpare, Spared: spared, Started: started})
	return err
}

// Tally says what has happened since the last one.
func (m *Mount) Tally() (inject.Tally, error) {
	answer, err := m.call(request{Op: opTally})
	return answer.Tally, err
}

// Sync makes all that has been written durable.
func (m *Mount) Sync() error {
	// Only the kernel has the pages that were changed through a mapping.
	folder, err := os.Open(m.path)
	if err != nil {
		return m.wrap(err)
	}
	if err := errors.Join(unix.Syncfs(int(folder.Fd())), folder.Close()); err != nil {
		return m.wrap(err)
	}
	_, err = m.call(request{Op: opSync})
	return err
}

// Falter may make syncs hang or fail from now until Fence, and returns once the server has had some milliseconds of that.
func (m *Mount) Falter() error {
	_, err := m.call(request{Op: opFalter})
	return err
}

// Fence begins a cut: once it returns, no call of the server's succeeds.
func (m *Mount) Fence() error {
	_, err := m.call(request{Op: opFence})
	return err
}

// Cut follows Fence and the server's death. It takes back unsynced changes, tearing no sector, and mounts anew.
func (m *Mount) Cut(sectorBytes int64) ([]volatile.Loss, error) {
	answer, err := m.call(request{Op: opCut, SectorBytes: sectorBytes})
	return answer.Losses, err
}

// Close keeps every change, and takes the file system away.
func (m *Mount) Close() error { return m.close() }

func (m *Mount) unmount() error {
	var answer reply
	if m.daemon.Call(request{Op: opClose}, &answer) == nil && answer.Failure == "" {
		return m.wrap(m.daemon.Close())
	}
	ended := m.daemon.Close()
	if answer.Failure != "" {
		ended = errors.New(answer.Failure)
	}
	return m.wrap(errors.Join(ended, clearMount(m.path)))
}
