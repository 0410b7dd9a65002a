package ublk

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/stampede/stampede/ublk/internal/abi"
)

// closeGrace is how long Close waits for the backend.
const closeGrace = 5 * time.Second

// server is the life of one device, from its creation to its deletion.
type server struct {
	device uint32
	// charFD is /dev/ublkcN, through which requests come, or -1.
	charFD int
	queues []*queue
	// close runs stop once.
	close func() error
}

func serve(b Backend, o Options) (path string, stop func() error, err error) {
	removeOrphans()
	info := abi.DeviceInfo{
		Device:     abi.AnyDevice,
		Queues:     uint16(o.Queues),
		Depth:      uint16(o.Depth),
		MaxIOBytes: uint32(o.MaxIOBytes),
		Features:   abi.FeatureIoctlEncode,
		ServerData: ownerMark | uint64(os.Getpid()),
	}
	if err := exchange(abi.AddDevice, info.Device, &info); err != nil {
		return "", nil, fmt.Errorf("add a ublk device: %w", err)
	}
	o.Queues = int(info.Queues)
	s := &server{device: info.Device, charFD: -1}
	s.close = sync.OnceValue(s.stop)
	if err := s.start(newHandler(b), o); err != nil {
		return "", nil, errors.Join(fmt.Errorf("start %s: %w", blockPath(s.device), err), s.close())
	}
	return blockPath(s.device), s.close, nil
}

func (s *server) start(h handler, o Options) (err error) {
	params := o.params(h)
	if err := exchange(abi.SetParams, s.device, &params); err != nil {
		return fmt.Errorf("set its parameters: %w", err)
	}
	if s.charFD, err = openDevice(charPath(s.device)); err != nil {
		return err
	}
	for id := range o.Queues {
		q, err := s.startQueue(uint16(id), h, o)
		if err != nil {
			return fmt.Errorf("queue %d: %w", id, err)
		}
		s.queues = append(s.queues, q)
	}
	return control(abi.StartDevice, abi.ControlCommand{Device: s.device, Data: uint64(os.Getpid())}, controlTimeout)
}

func (s *server) abandon() {
	for _, q := range s.queues {
		q.abandon()
	}
}

// collapse is a close that does not wait for the backend.
func (s *server) collapse() {
	s.abandon()
	_ = s.close() // Device.Close returns the same error.
}

// stop goes in the one order that cannot hang. The queues serve until the
// kernel has drained the disk, and our descriptors close before the deletion.
func (s *server) stop() error {
	impatience := time.AfterFunc(closeGrace, s.abandon)
	defer impatience.Stop()
	command := abi.ControlCommand{Device: s.device}
	if err := control(abi.StopDevice, command, controlTimeout); err != nil {
		return fmt.Errorf("stop %s: %w", blockPath(s.device), err)
	}
	var err error
	for _, q := range s.queues {
		err = errors.Join(err, q.wait())
	}
	if s.charFD >= 0 {
		closeDescriptor(s.charFD)
	}
	// The plain deletion, which is all that older kernels have, also waits for
	// other people's descriptors. The device's nodes are gone before it does.
	if control(abi.DeleteDeviceAsync, command, controlTimeout) != nil {
		if failure := control(abi.DeleteDevice, command, closeGrace); !errors.Is(failure, os.ErrDeadlineExceeded) {
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		return fmt.Errorf("close %s: %w", blockPath(s.device), err)
	}
	return nil
}
