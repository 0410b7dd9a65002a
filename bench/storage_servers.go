//go:build linux

package main

const (
	allFaults = "power,names,delay,errors,full"
	// usual leaves --storage-faults at its default.
	usual = ""

	testServer = "testserver '" + uri + "' data "
	rawImage   = "truncate -s 1G data/d.img"
	qcow2Image = "qemu-img create -q -f qcow2 data/d.img 1G"
	qemuNBD    = `qemu-nbd --persistent --shared=8 --socket="$PWD/s" --discard=unmap data/d.img `
	nbdkitFile = "nbdkit -f -U s file data/d.img"
	// nbd-server leaves its folder, and so needs whole paths.
	nbdServerConfig = rawImage + ` && printf '[generic]\nunixsock=%s/s\n[d]\nexportname=%s/data/d.img\nflush=true\nfua=true\ntrim=true\n' "$PWD" "$PWD" >conf`
)

// server is run in an empty folder, which has the folder "data" and whatever prepare makes.
type server struct {
	name, prepare, command, faults string
	// export is the name to ask for.
	export string
	buggy  bool
}

func correctServer(variant string) server {
	return server{name: variant, command: testServer + variant, faults: allFaults}
}

func buggyServer(variant, faults string) server {
	s := correctServer(variant)
	s.faults, s.buggy = faults, true
	return s
}

var servers = []server{
	{name: "nbdkit-no-flush", prepare: rawImage, command: "nbdkit -f -U s --filter=fua file data/d.img fuamode=discard", buggy: true},
	{name: "qemu-unsafe", prepare: rawImage, command: qemuNBD + "-f raw --cache=unsafe", buggy: true},
	buggyServer("sync-file-range", usual),
	buggyServer("msync-async", usual),
	buggyServer("map-first", usual),
	buggyServer("skip-sync", usual),
	buggyServer("busy-sync", usual),
	buggyServer("recent-sync", usual),
	buggyServer("clean-zeroes", usual),
	buggyServer("ignore-fua", usual),
	buggyServer("commit-record", usual),
	buggyServer("retry-sync", "writeback"),
	buggyServer("swallow-read-eio", allFaults),
	buggyServer("swallow-write-eio", allFaults),
	buggyServer("swallow-sync-eio", allFaults),
	buggyServer("swallow-enospc", allFaults),
	buggyServer("short-write", allFaults),
	buggyServer("unsynced-rename", allFaults),

	{name: "nbdkit", prepare: rawImage, command: nbdkitFile, faults: allFaults},
	{name: "qemu-direct", prepare: rawImage, command: qemuNBD + "-f raw --cache=none --aio=native", faults: allFaults},
	{name: "qemu-writeback", prepare: rawImage, command: qemuNBD + "-f raw --cache=writeback", faults: allFaults},
	{name: "qemu-io-uring", prepare: rawImage, command: qemuNBD + "-f raw --cache=none --aio=io_uring", faults: allFaults},
	correctServer("flat"),
	correctServer("mapped"),
	correctServer("exit-on-error"),
	correctServer("syncfs"),
	correctServer("o-sync"),
	{name: "sticky-error", command: testServer + "sticky-error", faults: "writeback,delay"},
	correctServer("journal"),
	correctServer("checkpoint"),
}

// examined holds the servers that run only when named, since they have bugs of their own.
var examined = []server{
	{name: "qemu-qcow2", prepare: qcow2Image, command: qemuNBD + "-f qcow2 --cache=writeback", faults: allFaults},
	{name: "nbd-server", prepare: nbdServerConfig, command: `nbd-server -C "$PWD/conf" -p "$PWD/pid"`, export: "d", faults: allFaults},
}
