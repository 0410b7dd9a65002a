// Package host is a machine on which a run opens paths, starts commands and mounts
// a folder. There are three kinds: Local, and in package agent Via and Guest. An
// address means what it means there. The recorder and its log stay where they are.
package host

import (
	"context"
	"fmt"
	"os"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/storage"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// Host is safe for concurrent use.
type Host interface {
	Volumes
	server.Shell
	// Mount returns the source of faults for a folder, not yet open.
	Mount(storage.Options) fault.Source
}

// Volumes is the part of a Host that every agent offers.
type Volumes interface {
	// Open makes one attempt, with all the guards of address.Open.
	Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error)
	// Ask looks at an address without opening it.
	Ask(ctx context.Context, q Question) (Answer, error)
}

// Topic says what a Question is about.
type Topic string

// The first four topics are the functions of package address.
const (
	Served       Topic = "served"
	Answers      Topic = "answers"
	Same         Topic = "same"
	ClearRemains Topic = "clear-remains"
	// Identity asks which file an address names now.
	Identity Topic = "identity"
)

// Question has an Other address only for Same.
type Question struct {
	Topic          Topic
	Address, Other string
}

// Answer has File for Identity, and otherwise Yes.
type Answer struct {
	Yes  bool
	File device.FileID
	// SizeBytes is that of the file, or of the block device that it stands for.
	SizeBytes int64
}

// Local is the machine that this process runs on.
type Local struct{ server.Local }

// Mount returns a folder of this machine's.
func (Local) Mount(o storage.Options) fault.Source { return storage.NewSource(o) }

// Open opens the address in this process.
func (Local) Open(ctx context.Context, at string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	d, err := address.Open(ctx, at, o)
	if err != nil {
		return nil, err
	}
	return volume.Local(d, stamps), nil
}

// Ask answers in this process.
func (Local) Ask(ctx context.Context, q Question) (a Answer, err error) {
	switch q.Topic {
	case Served:
		a.Yes, err = address.Served(ctx, q.Address)
	case Answers:
		a.Yes = address.Answers(ctx, q.Address)
	case Same:
		a.Yes = address.Same(q.Address, q.Other)
	case ClearRemains:
		err = address.ClearRemains(q.Address)
	case Identity:
		if info, err := os.Stat(q.Address); err == nil {
			a.File, a.SizeBytes = device.Identify(info), device.SizeBytes(info)
		}
	default:
		err = fmt.Errorf("there is no question about %.40q", q.Topic)
	}
	return a, err
}
