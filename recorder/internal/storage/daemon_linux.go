package storage

import (
	"errors"
	"syscall"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/storage/fusefs"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

const daemonName = "stampede-storage"

func init() { child.Main(daemonName, serve) }

// op stands for a method of Mount.
type op int

const (
	opMount op = iota
	opSpare
	opTally
	opSync
	opFalter
	opFence
	opCut
	opClose
)

type request struct {
	Op op
	// Path is not a string, which JSON would force into UTF-8.
	Path            []byte
	Faults          Faults
	Seed            uint64
	Spared, Started bool
	SectorBytes     int64
}

type reply struct {
	Failure string
	Tally   inject.Tally
	Losses  []volatile.Loss
}

// daemon is the process that serves the file system.
type daemon struct {
	path     string
	faults   Faults
	folder   *volatile.Folder
	injector *inject.Injector
	// coming is the cut whose Ending has begun.
	coming *faultlog.Cut
	// fs is nil while nothing is mounted.
	fs *fusefs.FS
}

func serve(link *child.Link) {
	// The kernel has applied the server's own mask.
	syscall.Umask(0)
	var d daemon
	defer d.close() //nolint:errcheck // It has work left only if the recorder has died.
	for {
		var r request
		if link.Receive(&r) != nil {
			return
		}
		answer, err := d.handle(r)
		if err != nil {
			answer.Failure = err.Error()
		}
		_ = link.Send(answer) // the recorder's end shows on the receiving side
	}
}

func (d *daemon) handle(r request) (answer reply, err error) {
	if d.fs == nil && r.Op != opMount && r.Op != opClose {
		return answer, errors.New("the folder is no longer mounted")
	}
	switch r.Op {
	case opMount:
		err = d.open(r)
	case opSpare:
		d.injector.Pause(r.Spared, r.Started)
	case opTally:
		answer.Tally = d.injector.Tally()
	case opSync:
		d.folder.Sync()
	case opFalter:
		d.fs.BeginEnding(d.nextCut().Ending)
	case opFence:
		d.fs.Fence()
	case opCut:
		answer.Losses, err = d.cut(r.SectorBytes)
	case opClose:
		err = d.close()
	}
	return answer, err
}

func (d *daemon) open(r request) (err error) {
	d.path, d.faults = string(r.Path), r.Faults
	d.injector = inject.New(inject.Options{Delay: r.Faults.Has(Delay), Errors: r.Faults.Has(Errors), Full: r.Faults.Has(Full), Seed: r.Seed})
	if d.folder, err = volatile.Open(d.path, volatile.Options{Data: r.Faults.Has(Power), Names: r.Faults.Has(Names)}); err != nil {
		return err
	}
	return d.mount()
}

func (d *daemon) mount() (err error) {
	// The page cache would hide reads from these faults, and line up the writes to a file.
	d.fs, err = fusefs.Mount(d.path, d.folder, d.injector, d.faults.Has(Delay) || d.faults.Has(Errors))
	return err
}

func (d *daemon) unmount() error {
	if d.fs == nil {
		return nil
	}
	d.fs.Stop()
	d.fs = nil
	return fusefs.Unmount(d.path)
}

func (d *daemon) nextCut() *faultlog.Cut {
	if d.coming == nil {
		d.coming = new(d.injector.NextCut())
	}
	return d.coming
}

func (d *daemon) cut(sectorBytes int64) ([]volatile.Loss, error) {
	d.fs.Stop()
	_, losses, err := d.folder.Cut(*d.nextCut(), sectorBytes)
	d.coming = nil
	if err = errors.Join(err, d.unmount()); err != nil {
		return losses, err
	}
	return losses, d.mount()
}

func (d *daemon) close() error {
	err := d.unmount()
	if d.folder != nil {
		err = errors.Join(err, d.folder.Close())
		d.folder = nil
	}
	return err
}
