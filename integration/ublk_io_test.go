//go:build integration && linux

package integration

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/stampede/stampede/ublk"
)

func TestUblkAgreesWithAShadowCopy(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "10")); err != nil {
		t.Fatal(err)
	}
	for _, sectorBytes := range []int{512, 4096} {
		t.Run(fmt.Sprint(sectorBytes), func(t *testing.T) {
			// Most requests are above MaxIOBytes, so the kernel splits them.
			const sizeBytes = 128 << 10
			backend := &ublkMemory{data: make([]byte, sizeBytes)}
			d := ublkServe(t, backend, ublk.Options{SizeBytes: sizeBytes, SectorBytes: sectorBytes, MaxIOBytes: 8 << 10, Depth: 4, Inline: sectorBytes > 512})
			rapid.Check(t, func(t *rapid.T) { ublkFollowShadow(t, d, sizeBytes, sectorBytes) })
		})
	}
}

func ublkFollowShadow(t *rapid.T, d ublkDisk, sizeBytes, sectorBytes int) {
	shadow, buffer := make([]byte, sizeBytes), ublkBuffer(sizeBytes)
	issue := func(c ublkCall) {
		if err := d.issue(c, buffer); err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		switch expected := shadow[c.offsetBytes:][:c.lengthBytes]; c.op {
		case "read":
			if !bytes.Equal(buffer[:c.lengthBytes], expected) {
				t.Fatalf("%+v differs from the shadow copy", c)
			}
		case "write", "fua":
			copy(expected, buffer)
		default:
			clear(expected)
		}
	}
	actions := map[string]func(*rapid.T){"flush": func(*rapid.T) { issue(ublkCall{op: "flush"}) }}
	for _, op := range []string{"read", "write", "fua", "zero", "unmap", "discard"} {
		actions[op] = func(t *rapid.T) {
			sectors := sizeBytes / sectorBytes
			first := rapid.IntRange(0, sectors-1).Draw(t, "first")
			lengthBytes := rapid.IntRange(1, sectors-first).Draw(t, "count") * sectorBytes
			_, _ = rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "content")}).Read(buffer[:lengthBytes])
			issue(ublkCall{op, int64(first * sectorBytes), int64(lengthBytes)})
		}
	}
	issue(ublkCall{"zero", 0, int64(sizeBytes)})
	t.Repeat(actions)
	issue(ublkCall{"read", 0, int64(sizeBytes)})
}

// No call returns until all are in the backend, which a server that takes
// turns, even within one queue, never achieves.
func TestUblkBackendCallsOverlap(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	for _, queues := range []int{1, 2} {
		t.Run(fmt.Sprint(queues, "-queues"), func(t *testing.T) {
			const callers = 32
			backend := &ublkMemory{data: make([]byte, 1<<20)}
			d := ublkServe(t, backend, ublk.Options{SizeBytes: 1 << 20, Queues: queues})
			d.attribute(t, fmt.Sprintf("mq/%d/nr_tags", queues-1))
			var inside atomic.Int32
			together := make(chan struct{})
			backend.intercept(func(ublkCall) error {
				if inside.Add(1) == callers {
					close(together)
				}
				select {
				case <-together:
					return nil
				case <-time.After(20 * time.Second):
					return unix.ETIMEDOUT
				}
			})
			var group errgroup.Group
			for i := range callers {
				// Adjacent requests, which an I/O scheduler would merge into one call.
				group.Go(func() error {
					return d.issue(ublkCall{[]string{"read", "write"}[i%4/2], int64(i%8) * 4096, 4096}, ublkBuffer(4096))
				})
			}
			if err := group.Wait(); err != nil {
				t.Fatalf("%d calls were never in the backend together: %v", callers, err)
			}
		})
	}
}

func TestUblkDeliversEachCommand(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	type (
		plain       struct{ ublk.Backend }
		flushesOnly struct {
			ublk.Backend
			ublk.Flusher
		}
	)
	const sizeBytes = 1 << 20
	backend := &ublkMemory{data: make([]byte, sizeBytes)}
	at := func(op string) ublkCall { return ublkCall{op, 8192 + 512, 1024} }
	flush := ublkCall{op: "flush"}
	for _, c := range []struct {
		name       string
		backend    ublk.Backend
		cache, fua string
		// arrives maps a caller's command to what the backend gets.
		arrives map[ublkCall][]ublkCall
	}{
		{"everything", backend, "write back", "1", map[ublkCall][]ublkCall{
			at("read"): {at("read")}, at("write"): {at("write")}, flush: {flush},
			// A synchronous write to a block device is FUA, and then a flush as well.
			at("fua"):  {at("fua"), flush},
			at("zero"): {at("zero")}, at("unmap"): {at("unmap")}, at("discard"): {at("discard")},
		}},
		{"flushes only", flushesOnly{backend, backend}, "write back", "0", map[ublkCall][]ublkCall{
			at("fua"): {at("write"), flush, flush},
		}},
		{"plain", plain{backend}, "write through", "0", map[ublkCall][]ublkCall{
			at("fua"): {at("write")}, flush: nil, at("zero"): {at("write")},
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := ublkServe(t, c.backend, ublk.Options{SizeBytes: sizeBytes})
			if cache, fua := d.attribute(t, "queue/write_cache"), d.attribute(t, "queue/fua"); cache != c.cache || fua != c.fua {
				t.Errorf("the kernel says %q and fua=%s, want %q and fua=%s", cache, fua, c.cache, c.fua)
			}
			defer backend.intercept(nil)
			for sent, want := range c.arrives {
				var (
					mu  sync.Mutex
					got []ublkCall
				)
				backend.intercept(func(c ublkCall) error {
					mu.Lock()
					defer mu.Unlock()
					got = append(got, c)
					return nil
				})
				err := d.issue(sent, ublkBuffer(4096))
				mu.Lock()
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("%v arrived as %v with error %v, want %v", sent, got, err, want)
				}
				mu.Unlock()
			}
		})
	}
}

func TestUblkErrorsReachTheCaller(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	backend := &ublkMemory{data: make([]byte, 1<<20)}
	d := ublkServe(t, backend, ublk.Options{SizeBytes: 1 << 20})
	for _, op := range []string{"read", "write", "fua", "flush", "zero", "unmap", "discard"} {
		call := ublkCall{op, 4096, 4096}
		for returned, want := range map[error]unix.Errno{
			fmt.Errorf("pool: %w", unix.ENOSPC): unix.ENOSPC,
			errors.New("no errno"):              unix.EIO,
			unix.EOPNOTSUPP:                     unix.EIO,
		} {
			backend.intercept(func(ublkCall) error { return returned })
			if err := d.issue(call, ublkBuffer(4096)); !errors.Is(err, want) {
				t.Errorf("%s failed with %q in the backend, and the caller got %v, want %v", op, returned, err, want)
			}
		}
		backend.intercept(nil)
		if err := d.issue(call, ublkBuffer(4096)); err != nil {
			t.Errorf("%s after the errors: %v", op, err)
		}
	}
}
