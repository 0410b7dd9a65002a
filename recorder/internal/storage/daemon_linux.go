package storage

import (
	"errors"
	"syscall"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/storage/fusefs"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

const daemonName = "stampede-storage"

func init() { child.Main(daemonName, serve) }

// op stands for a method of Source.
type op int

const (
	opMount op = iota
	opArm
	opPause
	opFollow
	opReport
	opSync
	opCut
	opClose
)

type request struct {
	Op op
	// Path is not a string, which JSON would force into UTF-8.
	Path        []byte
	Faults      Faults
	Seed        uint64
	AfterStart  bool
	Script      faultlog.Script
	Stage       fault.Stage
	SectorBytes int64
}

type reply struct {
	Failure        string
	Report         fault.Report
	Reads, Changes int64
}

// daemon is the process that serves the file system.
type daemon struct {
	path     string
	faults   Faults
	folder   *volatile.Folder
	injector *inject.Injector
	// coming is the cut that is under way.
	coming *faultlog.Cut
	// cuts and dropped are yet to be reported.
	cuts    []faultlog.Cut
	dropped []fault.Loss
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
	case opArm:
		d.injector.Pause(false, r.AfterStart)
	case opPause:
		d.injector.Pause(true, false)
	case opFollow:
		d.injector.Follow(r.Script)
	case opReport:
		tally := d.injector.Tally()
		answer = reply{Report: tally.Report(), Reads: tally.Reads, Changes: tally.Changes}
		answer.Report.Cuts, answer.Report.Dropped = d.cuts, d.dropped
		d.cuts, d.dropped = nil, nil
	case opSync:
		d.folder.Sync()
	case opCut:
		err = d.cut(r.Stage, r.SectorBytes)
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

func (d *daemon) cut(stage fault.Stage, sectorBytes int64) error {
	if d.coming == nil {
		d.coming = new(d.injector.NextCut())
		if stage != fault.LeadUp {
			d.coming.Ending = faultlog.Ending{}
		}
	}
	switch stage {
	case fault.LeadUp:
		d.fs.BeginEnding(d.coming.Ending)
	case fault.Fence:
		d.fs.Fence()
	case fault.Drop:
		return d.drop(sectorBytes)
	}
	return nil
}

func (d *daemon) drop(sectorBytes int64) error {
	d.fs.Stop()
	done, losses, err := d.folder.Cut(*d.coming, sectorBytes)
	d.coming, d.cuts = nil, append(d.cuts, done)
	for _, loss := range losses {
		d.dropped = append(d.dropped, fault.Loss(loss))
	}
	if err = errors.Join(err, d.unmount()); err != nil {
		return err
	}
	return d.mount()
}

func (d *daemon) close() error {
	err := d.unmount()
	if d.folder != nil {
		err = errors.Join(err, d.folder.Close())
		d.folder = nil
	}
	return err
}
