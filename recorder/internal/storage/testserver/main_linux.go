// Command testserver is a small NBD server that keeps its disk in a folder, for
// the tests and the benchmark of --storage.
//
//	testserver URI FOLDER VARIANT
//
// The variants flat, mapped, exit-on-error, syncfs, o-sync, journal and checkpoint are correct unless
// writeback fails, and sticky-error is even then. Each other one has one bug.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/ublk"
)

const (
	sizeBytes   = 256 << 20
	sectorBytes = 512
)

type variant string

const (
	// These keep the disk in one file.
	flat        variant = "flat"
	mapped      variant = "mapped"
	exitOnError variant = "exit-on-error"
	syncFS      variant = "syncfs"
	// oSync opens its file with O_SYNC, and never syncs.
	oSync variant = "o-sync"
	// stickyError fails every flush after one that failed, where retrySync tries again until a sync succeeds.
	stickyError variant = "sticky-error"
	retrySync   variant = "retry-sync"
	// commitRecord flushes by appending a record with RWF_DSYNC, which covers no other write.
	commitRecord variant = "commit-record"
	// syncFileRange flushes with sync_file_range, and msyncAsync with MS_ASYNC.
	syncFileRange variant = "sync-file-range"
	msyncAsync    variant = "msync-async"
	// These skip a sync: every eighth, any while another runs, any just after another, and any after nothing but zeros.
	skipSync    variant = "skip-sync"
	busySync    variant = "busy-sync"
	recentSync  variant = "recent-sync"
	cleanZeroes variant = "clean-zeroes"
	ignoreFUA   variant = "ignore-fua"
	// These report success after an error.
	swallowRead   variant = "swallow-read-eio"
	swallowWrite  variant = "swallow-write-eio"
	swallowSync   variant = "swallow-sync-eio"
	swallowENOSPC variant = "swallow-enospc"
	shortWrite    variant = "short-write"

	// These append the data to one file, and keep a map of it in another.
	journal    variant = "journal"
	checkpoint variant = "checkpoint"
	// mapFirst is a journal that is synced before its data.
	mapFirst variant = "map-first"
	// unsyncedRename is a checkpoint that does not sync the folder.
	unsyncedRename variant = "unsynced-rename"
)

func open(folder string, v variant) (ublk.Backend, error) {
	switch v {
	case journal, checkpoint, mapFirst, unsyncedRename:
		return openLogged(folder, v)
	case mapped, msyncAsync:
		return openMapped(folder, v)
	case flat, exitOnError, syncFS, oSync, stickyError, retrySync, commitRecord,
		syncFileRange, skipSync, busySync, recentSync, cleanZeroes, ignoreFUA, swallowRead, swallowWrite, swallowSync, swallowENOSPC, shortWrite:
		return openFlat(folder, v), nil
	}
	return nil, fmt.Errorf("there is no variant %q", v)
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: testserver URI FOLDER VARIANT")
	}
	backend, err := open(os.Args[2], variant(os.Args[3]))
	must(err)
	listener, err := nbd.Listen(os.Args[1])
	must(err)
	must(nbd.Serve(context.Background(), listener, nbd.Export{Backend: backend, SizeBytes: sizeBytes, SectorBytes: sectorBytes}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// create opens a file that lasts, and is at least so large.
func create(folder, name string, minBytes int64) *os.File {
	f, err := os.OpenFile(folder+"/"+name, os.O_RDWR|os.O_CREATE, 0o600)
	must(err)
	if minBytes > 0 {
		must(f.Truncate(minBytes))
	}
	must(f.Sync())
	must(syncFolder(folder))
	return f
}

func syncFolder(folder string) error {
	f, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
