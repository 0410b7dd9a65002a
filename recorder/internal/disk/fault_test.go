package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

const (
	sector = minSectorBytes
	page   = pageBytes
	chunk  = 64 << 10
	// With this seed, the first crash loses a good part of the cache.
	lossySeed = 1
)

func writeThenRead(lengthBytes int64) func(*shadow) {
	return func(s *shadow) {
		s.write(0, lengthBytes)
		s.read(0, lengthBytes)
	}
}

// triggers holds the shortest sequence that meets each fault's mechanism.
var triggers = map[string]func(s *shadow){
	"lost-write": writeThenRead(page),
	"torn-write": writeThenRead(page),
	"stray-byte": writeThenRead(page),
	"short-read": writeThenRead(1 << 20),
	"stale-read": func(s *shadow) {
		s.read(0, page)
		writeThenRead(page)(s)
	},
	"replica-lag": writeThenRead(page),
	"rmw-race":    racingWrites(sector, sector),
	"alloc-race":  racingWrites(page, sector),
	"rmw-bypass":  racingWrites(0, chunk),
	"mirror-order": func(s *shadow) {
		racingWrites(0, sector)(s)
		s.read(0, sector)
	},
	"copy-on-read": readRacingWrite,
	"fill-race":    readRacingWrite,
	"dirty-alloc": func(s *shadow) {
		s.write(0, chunk)
		s.write(chunk, sector)
		s.read(chunk, chunk)
	},
	"offset-wrap": func(s *shadow) {
		s.write(1<<32, sector)
		s.read(0, sector)
	},
	"split-write": func(s *shadow) {
		// Every sector of the shadow's writes is the same, so this needs data of its own.
		_, err := s.disk.Backend().WriteAt(slices.Concat(filled(1, sector), filled(2, sector)), 1<<20-sector)
		must(s.t, err)
		s.changed(1<<20, sector, 2, true)
		s.read(1<<20, sector)
	},
	"shared-buffer": func(s *shadow) {
		s.write(page, page)
		s.race(func() { s.read(0, page) }, func() { s.read(page, page) })
	},
	"zero-spill":    clearing((*shadow).zero, sector),
	"zero-short":    clearing((*shadow).zero, chunk+sector),
	"zero-stale":    clearing((*shadow).zero, page),
	"discard-spill": clearing((*shadow).discard, sector),
	"unmap-race": func(s *shadow) {
		s.write(0, sector)
		s.race(func() { s.write(0, sector) }, func() { s.zero(0, chunk) })
		s.write(chunk, sector)
		s.read(0, sector)
	},
	"late-retry": func(s *shadow) {
		s.write(0, page)
		s.zero(0, page)
		time.Sleep(time.Second)
		s.read(0, page)
	},
	"expiry-loss": func(s *shadow) {
		s.write(0, page)
		time.Sleep(time.Second)
		s.read(0, page)
	},
	"idle-free": func(s *shadow) {
		s.read(0, page)
		time.Sleep(20 * time.Second)
		writeThenRead(page)(s)
	},
	"flush-ignored": acrossCrash(writeAndFlush),
	"flush-early":   acrossCrash(writeAndFlush),
	"fua-ignored":   acrossCrash(func(s *shadow) { s.writeFUA(0, chunk) }),
	"dirty-race": acrossCrash(func(s *shadow) {
		s.write(0, page)
		s.race(s.flush, func() { s.write(0, page) })
		s.flush()
	}),
	"map-before-data": acrossCrash(func(s *shadow) {
		s.write(chunk, chunk)
		s.write(0, sector)
	}),
	"stale-replay": acrossCrash(func(s *shadow) {
		s.writeFUA(0, page)
		writeAndFlush(s)
	}),

	"mirror-start": func(s *shadow) {
		var done <-chan error
		s.race(func() { s.write(0, page) }, func() { done = s.startMigration() })
		must(s.t, <-done)
		s.read(0, page)
	},
	"mirror-redirty": func(s *shadow) {
		dirty := make(chan struct{})
		s.race(func() { s.migrateAround(func() { s.write(0, page); close(dirty) }) }, func() { <-dirty; s.write(page, page) })
		s.read(0, chunk)
	},
	"mirror-switch": func(s *shadow) {
		s.race(s.migrate, func() { s.write(0, page) })
		s.read(0, page)
	},
	"mirror-zero": func(s *shadow) {
		s.write(0, page)
		s.migrateAround(func() { s.zero(0, page) })
		s.read(0, page)
	},
	"mirror-straddle": func(s *shadow) {
		s.migrateAround(func() { s.write(chunk-sector, page) })
		s.read(0, 2*chunk)
	},

	"snapshot-lag": func(s *shadow) {
		s.write(0, page)
		s.snapshot()(0, page)
	},
	"snapshot-skew": func(s *shadow) {
		var read func(int64, int64)
		s.race(func() { read = s.snapshot() }, func() { s.write(0, 2*chunk) })
		read(0, 2*chunk)
	},
	"snapshot-unmap":     afterSnapshot(func(s *shadow) { s.zero(0, chunk) }),
	"snapshot-copy-race": afterSnapshot(racingWrites(page, sector)),
	"snapshot-chain": afterSnapshot(func(s *shadow) {
		s.snapshot()
		s.write(0, page)
	}),

	"fetch-short": func(s *shadow) { s.read(0, chunk) },
	"fetch-ready": racingReads(page),
	"fetch-mixup": racingReads(chunk),
	"fetch-ahead": func(s *shadow) {
		s.read(0, page)
		s.write(chunk, page)
		time.Sleep(time.Second)
		s.read(chunk, page)
	},
	"zero-uncover": clearing((*shadow).zero, chunk),

	"collect-live":  racingWrites(page, sector),
	"checksum-race": racingWrites(sector, sector),

	"dedup-overwrite": sharing(2, func(s *shadow) { s.write(0, page) }),
	"dedup-free":      sharing(2, func(s *shadow) { s.zero(0, page) }),
	"dedup-count":     sharing(257, func(s *shadow) { s.write(0, page) }),
	"dedup-index": func(s *shadow) {
		storing(filled(77, page), filled(78, page))(s)
		storingAt(s, page, filled(77, page))
	},
	"compress-overrun": func(s *shadow) {
		s.write(0, 2*page)
		storingAt(s, 0, slices.Concat(noise(sector), filled(77, page-sector)))
		s.read(page, page)
	},
	"compress-barely": storing(slices.Concat(noise(page-16), filled(77, 16))),
	"fill-tail":       storing(append(make([]byte, page-1), 1)),
	"fill-byte":       storing(bytes.Repeat([]byte{0xff}, page)),
	"fill-word":       storing(filled(77, page)),

	"grow-wrap": func(s *shadow) {
		end := s.disk.SizeBytes()
		if s.migrate(); s.disk.SizeBytes() > end {
			s.write(end, page)
		}
		s.read(0, page)
	},
	"grow-clear": func(s *shadow) {
		s.migrate()
		last := s.disk.SizeBytes() - page
		s.write(last, page)
		s.migrate()
		s.read(last, page)
	},
	"full-ignored": func(s *shadow) {
		fillPool(s)
		if _, err := s.disk.Backend().WriteAt(filled(77, page), 1<<30); err == nil {
			storingAt(s, 1<<30, filled(77, page))
		}
	},
	"full-reuse": func(s *shadow) {
		fillPool(s)
		_, _ = s.disk.Backend().WriteAt(filled(77, page), 2<<30)
		s.zero(0, chunk)
		s.write(1<<30+page, page)
		s.read(1<<30, chunk)
	},
}

func fillPool(s *shadow) {
	for at := int64(0); at < 48<<20; at += chunk {
		s.write(at, sector)
	}
}

// sharing gives some pages the same content, and changes the first.
func sharing(pages int64, change func(*shadow)) func(*shadow) {
	return func(s *shadow) {
		s.write(0, pages*page)
		change(s)
		s.read(0, pages*page)
	}
}

func noise(lengthBytes int) []byte {
	p := make([]byte, lengthBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it never fails
	return p
}

func storing(contents ...[]byte) func(*shadow) {
	return func(s *shadow) {
		for _, data := range contents {
			storingAt(s, 0, data)
		}
	}
}

// storingAt writes data that the shadow does not follow, and reads it back.
func storingAt(s *shadow, offsetBytes int64, data []byte) {
	_, err := s.disk.Backend().WriteAt(data, offsetBytes)
	must(s.t, err)
	got := make([]byte, len(data))
	_, err = s.disk.Backend().ReadAt(got, offsetBytes)
	if must(s.t, err); !bytes.Equal(got, data) {
		s.wrong = append(s.wrong, "other data was read than was written")
	}
}

func afterSnapshot(change func(*shadow)) func(*shadow) {
	return func(s *shadow) {
		s.write(0, chunk)
		read := s.snapshot()
		change(s)
		read(0, chunk)
	}
}

func racingReads(offsetBytes int64) func(*shadow) {
	return func(s *shadow) {
		s.race(func() { s.read(0, page) }, func() { s.read(offsetBytes, page) })
	}
}

func racingWrites(offsetBytes, lengthBytes int64) func(*shadow) {
	return func(s *shadow) {
		s.race(func() { s.write(0, sector) }, func() { s.write(offsetBytes, lengthBytes) })
		s.read(0, chunk)
	}
}

func readRacingWrite(s *shadow) {
	s.race(func() { s.read(0, page) }, func() { s.write(0, page) })
	s.read(0, page)
}

func clearing(command func(*shadow, int64, int64), lengthBytes int64) func(*shadow) {
	return func(s *shadow) {
		writeThenRead(2 * chunk)(s)
		command(s, 0, lengthBytes)
		s.read(0, 2*chunk)
	}
}

func writeAndFlush(s *shadow) {
	s.write(0, chunk)
	s.flush()
}

func acrossCrash(before func(*shadow)) func(*shadow) {
	return func(s *shadow) {
		before(s)
		if s.read(0, chunk); len(s.wrong) > 0 {
			s.t.Fatalf("a durability fault shows without a crash: %s", s.wrong[0])
		}
		s.crash()
		s.read(0, chunk)
	}
}

func parsed(t *testing.T, text string) Fault {
	t.Helper()
	f, err := ParseFault(text)
	must(t, err)
	return f
}

func TestEachFaultFiresAndDoesHarm(t *testing.T) {
	for _, info := range catalog {
		if info.Kind == kindHarmless {
			continue
		}
		t.Run(info.Name, func(t *testing.T) {
			fault := parsed(t, info.Name+":rate=1")
			for _, f := range []Fault{{}, parsed(t, info.Name+":rate=0"), fault} {
				synctest.Test(t, func(t *testing.T) {
					c := Config{SizeBytes: 8 << 30, Seed: lossySeed, WriteCache: fault.Durability(), Fault: f}
					if info.Kind == kindBase {
						c = c.withBase(2 * chunk)
					}
					s := newShadow(t, c)
					defer s.disk.Close()
					s.disk.injector.meanwhile = func() {}
					triggers[info.Name](s)
					if faulty := f.rate > 0; faulty != (s.disk.Fired() > 0) || faulty != (len(s.wrong) > 0) {
						t.Errorf("fault %q fired %d times, and %d sectors were wrong", f, s.disk.Fired(), len(s.wrong))
					}
				})
			}
		})
	}
}

func TestRacesNeedARace(t *testing.T) {
	for _, name := range []string{
		"rmw-race", "rmw-bypass", "alloc-race", "copy-on-read", "shared-buffer", "unmap-race", "fill-race", "mirror-order", "dirty-race",
		"mirror-start", "mirror-redirty", "mirror-switch", "snapshot-skew", "snapshot-copy-race", "fetch-ready", "fetch-mixup", "collect-live", "checksum-race",
	} {
		c := Config{SizeBytes: 1 << 20, Fault: parsed(t, name+":rate=1,window=0s")}
		if c.Fault.model.Kind == kindBase {
			c = c.withBase(2 * chunk)
		}
		s := newShadow(t, c)
		readSnapshot := s.snapshot()
		for i := range int64(60) {
			s.read(i*7%200*sector, page)
			s.write(i*11%200*sector, (1+i%20)*sector)
			if i%10 == 0 {
				s.zero(i%20/10*chunk, chunk)
				s.flush()
			}
		}
		s.migrate()
		s.crash()
		readSnapshot(0, 2*chunk)
		if s.read(0, 2*chunk); s.disk.Fired() > 0 || len(s.wrong) > 0 {
			t.Errorf("%s fired %d times for a single client: %q", name, s.disk.Fired(), s.wrong)
		}
	}
}

func TestWriteErrorsComeAtTheirRateAndApplyAnyPart(t *testing.T) {
	s := newShadow(t, Config{SizeBytes: 1 << 20, Seed: 7, Fault: parsed(t, "write-error:rate=10")})
	var applied []int
	for value := range uint64(30) {
		if _, err := s.disk.Backend().WriteAt(filled(value+1, 2*page), 0); errors.Is(err, syscall.EIO) {
			applied = append(applied, len(slices.DeleteFunc(s.read(0, 2*page), func(v uint64) bool { return v != value+1 })))
		}
	}
	if want := []int{8, 16, 0}; !slices.Equal(applied, want) || s.disk.Fired() != 3 {
		t.Errorf("%d writes failed, having applied %v sectors; want %v", s.disk.Fired(), applied, want)
	}
}

func TestParseFault(t *testing.T) {
	f := parsed(t, " Alloc-Race: Chunk=1MiB, rate=2000,")
	if f.Name != "alloc-race" || f.chunkBytes != 1<<20 || f.rate != 2000 || f.window != 20*time.Microsecond || parsed(t, f.String()) != f {
		t.Errorf("got %#v", f)
	}
	if f := parsed(t, "None"); f != (Fault{}) {
		t.Errorf("got %#v, want no fault", f)
	}
	for text, want := range map[string]string{
		"lost-writes":          "lost-write ",
		"lost-write:chunk=4k":  "takes rate=32",
		"lost-write:rate=-1":   "whole number",
		"rmw-race:chunk=1000":  "multiple of 512",
		"rmw-race:chunk=4kk":   "multiple of 512",
		"rmw-race:chunk=65MiB": "up to 64MiB",
		"rmw-race:window=2s":   "at most 1s",
		"idle-free:idle=20":    "give a time",
	} {
		if _, err := ParseFault(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
