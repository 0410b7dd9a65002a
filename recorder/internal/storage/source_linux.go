package storage

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/fault"
)

// minSectorBytes is the smallest unit that any disk writes whole.
const minSectorBytes = 512

// Source is a folder as a fault.Source, which describes its methods. It is the recorder's end of the file system's process.
type Source struct {
	options Options
	// path is the folder without symbolic links.
	path string
	// daemon is nil unless the Source is open.
	daemon *child.Process
	// blockBytes is 0 unless the target is a volume.
	blockBytes, writtenBlocks int64
	// errorDue says that random errors are what the run tests, and that it has had none.
	errorDue bool
	evidence evidence
}

// NewSource touches nothing yet.
func NewSource(o Options) *Source {
	return &Source{options: o, errorDue: o.Faults.Fail() && !o.Faults.Cut()}
}

// Open checks the folder, and mounts.
func (s *Source) Open() (err error) {
	if s.path, err = claim(s.options.Folder, s.options.Outputs); err != nil {
		return s.wrap(err)
	}
	if s.daemon, err = child.Start(daemonName, nil, nil, os.Stderr); err != nil {
		return s.wrap(err)
	}
	return s.send(request{Op: opMount, Path: []byte(s.path), Faults: s.options.Faults, Seed: s.options.Seed})
}

func (s *Source) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--storage %s: %w", s.options.Folder, err)
}

func (s *Source) call(r request) (answer reply, err error) {
	if err = s.daemon.Call(r, &answer); err != nil {
		err = fmt.Errorf("the file system's process has ended: %w", err)
	} else if answer.Failure != "" {
		err = errors.New(answer.Failure)
	}
	return answer, s.wrap(err)
}

func (s *Source) send(r request) error {
	_, err := s.call(r)
	return err
}

// Announce also learns the size of a sector.
func (s *Source) Announce(h *formats.Header) {
	h.Settings.Storage, h.Settings.StorageFaults = s.options.Folder, nil
	for _, name := range s.options.Faults {
		h.Settings.StorageFaults = append(h.Settings.StorageFaults, string(name))
	}
	if s.options.Faults.Fail() {
		h.Require(formats.FeatureStorage)
		if h.Model != formats.ModelBlock {
			h.Require(formats.FeatureActions)
		}
	}
	s.blockBytes = h.Device.BlockBytes
}

// Arm switches errors on.
func (s *Source) Arm(afterStart bool) error {
	return s.send(request{Op: opArm, AfterStart: afterStart})
}

// Pause switches them off.
func (s *Source) Pause() error { return s.send(request{Op: opPause}) }

// Follow puts a script in the place of the random draw.
func (s *Source) Follow(script faultlog.Script) error {
	s.errorDue = false
	return s.send(request{Op: opFollow, Script: script})
}

// CutsPower follows from the faults.
func (s *Source) CutsPower() bool { return s.options.Faults.Cut() }

// Cut is one stage of a power cut. The last mounts anew.
func (s *Source) Cut(stage fault.Stage) error {
	// A server that offers large sectors counts on a disk that has them.
	return s.send(request{Op: opCut, Stage: stage, SectorBytes: max(minSectorBytes, s.blockBytes)})
}

// Report asks the file system.
func (s *Source) Report() (fault.Report, error) {
	answer, err := s.call(request{Op: opReport})
	s.evidence.add(answer.Evidence)
	s.errorDue = s.errorDue && !answer.Report.Failed
	return answer.Report, err
}

// Unused fails if the server kept its data elsewhere, or met no fault.
func (s *Source) Unused() error {
	err := s.evidence.lack(s.CutsPower(), s.blockBytes > 0, s.writtenBlocks*s.blockBytes)
	if err == nil && s.errorDue {
		err = errors.New("the run ended before any error was injected: make it longer")
	}
	return s.wrap(err)
}

// Written is told how many blocks of data the run has sent to the volume.
func (s *Source) Written(blocks int64) { s.writtenBlocks = blocks }

// Sync makes all that the server has written durable.
func (s *Source) Sync() error {
	// Only the kernel has the pages that were changed through a mapping.
	folder, err := os.Open(s.path)
	if err != nil {
		return s.wrap(err)
	}
	defer folder.Close()
	if err := unix.Syncfs(int(folder.Fd())); err != nil {
		return s.wrap(err)
	}
	return s.send(request{Op: opSync})
}

// Close keeps every change, and takes the file system away.
func (s *Source) Close() error {
	if s.daemon == nil {
		return nil
	}
	var answer reply
	lost := s.daemon.Call(request{Op: opClose}, &answer)
	ended := s.daemon.Close()
	s.daemon = nil
	if answer.Failure != "" {
		ended = errors.New(answer.Failure)
	}
	if lost != nil || ended != nil {
		ended = errors.Join(ended, clearMount(s.path))
	}
	return s.wrap(ended)
}
