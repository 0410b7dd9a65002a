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
	Failure  string
	Report   fault.Report
	Evidence evidence
}

// daemon is the process that serves the file system.
type daemon struct {
	path string
	fusefs.Parts
	// fs is nil while nothing is mounted.
	fs *fusefs.FS
	// armed says that the load has begun.
	armed bool
	// coming is the cut that is under way.
	coming *faultlog.Cut
	// cuts and dropped are yet to be reported.
	cuts    []faultlog.Cut
	dropped []fault.Loss
}

func serve(link *child.Link) {
	// Each caller's own mask applies.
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
		if !d.armed {
			// What a server writes as it starts says nothing of where the volume is.
			d.Usage.DataBytes.Store(0)
			d.Usage.Syncs.Store(0)
		}
		d.armed = true
		d.Injector.Pause(false, r.AfterStart)
	case opPause:
		d.Injector.Pause(true, false)
		d.fs.ForgetFailures()
	case opFollow:
		d.Injector.Follow(r.Script)
	case opReport:
		answer, err = d.report(), d.Folder.Failure()
	case opSync:
		d.fs.Sync()
	case opCut:
		err = d.cut(r.Stage, r.SectorBytes)
	case opClose:
		if d.Folder != nil {
			err = d.Folder.Failure()
		}
		err = errors.Join(err, d.close())
	}
	return answer, err
}

func (d *daemon) report() reply {
	tally := d.Injector.Tally()
	answer := reply{Report: tally.Report(), Evidence: evidence{
		Reads: tally.Reads, Changes: tally.Changes,
		DataBytes: d.Usage.DataBytes.Swap(0), Syncs: d.Usage.Syncs.Swap(0), StrangersChanges: d.Usage.StrangersChanges.Swap(0),
	}}
	if !d.armed {
		answer.Evidence = evidence{}
	}
	answer.Report.Cuts, answer.Report.Dropped = d.cuts, d.dropped
	d.cuts, d.dropped = nil, nil
	return answer
}

func (d *daemon) open(r request) (err error) {
	has := r.Faults.Has
	d.path, d.Usage = string(r.Path), &fusefs.Usage{}
	d.Injector = inject.New(inject.Options{Delay: has(Delay), Errors: has(Errors), Full: has(Full), Writeback: has(Writeback), LateSyncErrors: !has(Power) && !has(Writeback), Seed: r.Seed})
	if d.Folder, err = volatile.Open(d.path, volatile.Options{Data: has(Power), Names: has(Names), Writeback: has(Writeback)}); err != nil {
		return err
	}
	if r.Faults.Cut() {
		if d.Watcher, err = fusefs.StartSyncWatcher(); err != nil {
			return err
		}
	}
	return d.mount()
}

func (d *daemon) mount() (err error) {
	d.fs, err = fusefs.Mount(d.path, d.Parts)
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
		d.coming = new(d.Injector.NextCut())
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
	done, losses, err := d.Folder.Cut(*d.coming, sectorBytes)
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
	if d.Watcher != nil {
		_ = d.Watcher.Close() // an early end has been reported
		d.Watcher = nil
	}
	if d.Folder != nil {
		err = errors.Join(err, d.Folder.Close())
		d.Folder = nil
	}
	return err
}
