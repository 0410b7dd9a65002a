package drive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/spec"
)

const testBlockBytes, testBlocks, testTimeout = 512, 1 << 10, 30 * time.Second

// memory is a device. before, if set, may hold a request or fail it.
type memory struct {
	disk   device.Disk
	before func(device.Request) error
	mu     sync.Mutex
	data   [testBlocks * testBlockBytes]byte
	writes int
}

func (m *memory) Info() device.Info {
	return device.Info{Disk: m.disk, SizeBytes: int64(len(m.data)), SectorBytes: testBlockBytes, MaxIOBytes: 1 << 20}
}

func (m *memory) Close() error { return nil }

func (m *memory) Do(_ int, r device.Request) error {
	if m.before != nil {
		if err := m.before(r); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Op == formats.Write {
		m.writes++
		copy(m.data[r.OffsetBytes:], r.Data)
	} else {
		copy(r.Data, m.data[r.OffsetBytes:])
	}
	return nil
}

// rig is an Engine, its target and its log.
type rig struct {
	*Engine
	next   *memory
	stamps *stamp.Source
	events []formats.Event
}

func (r *rig) Open(context.Context) ([]volume.Path, error) {
	return []volume.Path{volume.Local(r.next, r.stamps)}, nil
}
func (r *rig) Replaced() bool { return false }
func (r *rig) OpenSnapshot(context.Context, int) (volume.Path, error) {
	return nil, errors.ErrUnsupported
}

type eventList struct{ events *[]formats.Event }

func (l eventList) Close() error { return nil }
func (l eventList) Write(events []formats.Event) error {
	*l.events = append(*l.events, events...)
	return nil
}

func newRig(ctx context.Context, m *memory, seed uint64) *rig {
	r := &rig{next: m, stamps: stamp.NewSource(1)}
	paths, _ := r.Open(ctx)
	var run spec.Run
	run.StartTimeout = testTimeout
	r.Engine = New(ctx, Config{
		Target: r, Service: action.NewService(run, action.Front{Fatal: func(error) bool { return true }}, action.Host{}),
		Paths: paths, Info: m.Info(), Journal: journal.New(eventList{&r.events}, time.Now()), Stamps: r.stamps,
		BlockBytes: testBlockBytes, Range: Span{0, testBlocks}, Workers: 2, IOTimeout: testTimeout, Seed: seed, WindsUp: true,
	})
	return r
}

func (r *rig) end() error {
	// What was held may then return.
	defer time.Sleep(time.Hour)
	return errors.Join(r.Finish(), r.Close(), r.config.Journal.Close())
}

// writeOn writes for as long as it may.
func (r *rig) writeOn() error {
	return r.Each(func(worker int) {
		for r.Do(worker, Op{Kind: formats.Write, Span: Span{int64(worker), 1}}) {
			time.Sleep(time.Second)
		}
	})
}

func TestOnlyARequestThatOthersOvertakeForGoodIsGivenUpAsLost(t *testing.T) {
	for name, c := range map[string]struct {
		// The first request waits so long, and all from the 5th on if the target falls silent.
		wait         time.Duration
		silent, lost bool
	}{
		"lost": {wait: time.Hour, lost: true}, "slow": {wait: 2*testTimeout - time.Second}, "silent": {wait: time.Hour, silent: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var requests atomic.Int64
				r := newRig(t.Context(), &memory{before: func(device.Request) error {
					if n := requests.Add(1); n == 1 || n > 4 && c.silent {
						time.Sleep(c.wait)
					}
					return nil
				}}, 1)
				err := errors.Join(r.writeOn(), r.end())
				noted := slices.ContainsFunc(r.events, func(e formats.Event) bool { return e.Detail != nil && e.Detail.Key == formats.NoteUnanswered })
				if noted != c.lost || !strings.Contains(fmt.Sprint(err), "operation 0 ") {
					t.Error(noted, err)
				}
			})
		})
	}
}

func TestADiskThatComesBackMustBeTheSame(t *testing.T) {
	named := func(name, instance string) device.Disk {
		return device.Disk{IsBlock: true, Name: name, Instance: instance}
	}
	for name, c := range map[string]struct {
		was, now           device.Disk
		keepsData, refused bool
	}{
		"another serial number":       {was: named("a", "1"), now: named("b", "2"), refused: true},
		"no serial number":            {was: named("", "1"), now: named("", "2"), refused: true},
		"nothing known":               {was: named("", ""), now: named("", ""), refused: true},
		"a copy":                      {was: named("a", "1"), now: named("b", "2"), keepsData: true},
		"the same, having lost all":   {was: named("a", "1"), now: named("a", "2")},
		"never gone, having lost all": {was: named("", "1"), now: named("", "1")},
		"a file":                      {},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				first, second := &memory{disk: c.was}, &memory{disk: c.now}
				r := newRig(t.Context(), first, 1)
				write := func(int) { r.Do(0, Op{Kind: formats.Write, Span: Span{7, 1}}) }
				crash := &action.Action{Kind: action.Crash, Recover: func() error { return nil }, Run: func(context.Context, int) error {
					if r.next = second; c.keepsData {
						second.data = first.data
					}
					return nil
				}}
				err := errors.Join(r.Some(1, write), r.Some(1, func(int) { r.Begin(crash) }), r.Some(1, write), r.end())
				if (second.writes == 0) != c.refused || strings.Contains(fmt.Sprint(err), "another device") != c.refused {
					t.Error(second.writes, err)
				}
			})
		})
	}
}

func TestOnlyAWindUpLeavesRoomForFinalReads(t *testing.T) {
	for _, cause := range []error{ErrWindUp, context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			r := newRig(ctx, &memory{}, 1)
			time.AfterFunc(time.Minute, func() { cancel(cause) })
			if err := r.writeOn(); !errors.Is(err, cause) {
				t.Error(err)
			}
			r.BeginFinalReads()
			err := errors.Join(r.Some(1, func(int) { r.Do(0, Op{Kind: formats.Read, Span: Span{0, 2}}) }), r.end())
			read := slices.ContainsFunc(r.events, func(e formats.Event) bool { return e.Op == formats.Read })
			if woundUp := errors.Is(cause, ErrWindUp); read != woundUp || (err == nil) != woundUp {
				t.Error(cause, read, err)
			}
		})
	}
}

func TestTheEnginesOwnRequestsFollowTheSeed(t *testing.T) {
	retries := func(seed uint64) (blocks []uint64) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t.Context(), &memory{before: func(r device.Request) error {
				if r.Op == formats.Read && r.OffsetBytes == 0 {
					return errors.New("unreadable")
				}
				return nil
			}}, seed)
			if err := errors.Join(r.Some(1, func(int) { r.Do(0, Op{Kind: formats.Read, Span: Span{0, 1}}) }), r.ReadBack(nil), r.end()); err != nil {
				t.Error(err)
			}
			for _, e := range r.events {
				blocks = append(blocks, e.Block)
			}
		})
		return blocks
	}
	if first := retries(1); !slices.Equal(first, retries(1)) || slices.Equal(first, retries(2)) {
		t.Error(first)
	}
}
