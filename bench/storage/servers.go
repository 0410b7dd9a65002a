package main

const (
	allFaults = "power,names,delay,errors,full"
	// usual leaves --storage-faults at its default.
	usual = ""

	uri = "nbd+unix:///?socket=s"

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

func correct(variant string) server {
	return server{name: variant, command: "testserver '" + uri + "' data " + variant, faults: allFaults}
}

func buggy(variant, faults string) server {
	s := correct(variant)
	s.faults, s.buggy = faults, true
	return s
}

var servers = []server{
	{name: "nbdkit-no-flush", prepare: rawImage, command: "nbdkit -f -U s --filter=fua file data/d.img fuamode=discard", buggy: true},
	{name: "qemu-unsafe", prepare: rawImage, command: qemuNBD + "-f raw --cache=unsafe", buggy: true},
	buggy("sync-file-range", usual),
	buggy("msync-async", usual),
	buggy("map-first", usual),
	buggy("skip-sync", usual),
	buggy("busy-sync", usual),
	buggy("recent-sync", usual),
	buggy("clean-zeroes", usual),
	buggy("ignore-fua", usual),
	buggy("swallow-read-eio", allFaults),
	buggy("swallow-write-eio", allFaults),
	buggy("swallow-sync-eio", allFaults),
	buggy("swallow-enospc", allFaults),
	buggy("short-write", allFaults),
	buggy("unsynced-rename", allFaults),

	{name: "nbdkit", prepare: rawImage, command: nbdkitFile, faults: allFaults},
	{name: "qemu-direct", prepare: rawImage, command: qemuNBD + "-f raw --cache=none --aio=native", faults: allFaults},
	{name: "qemu-writeback", prepare: rawImage, command: qemuNBD + "-f raw --cache=writeback", faults: allFaults},
	{name: "qemu-io-uring", prepare: rawImage, command: qemuNBD + "-f raw --cache=none --aio=io_uring", faults: allFaults},
	correct("flat"),
	correct("mapped"),
	correct("exit-on-error"),
	correct("journal"),
	correct("checkpoint"),
}

// examined holds the servers that run only when named, since they have bugs of their own.
var examined = []server{
	{name: "qemu-qcow2", prepare: qcow2Image, command: qemuNBD + "-f qcow2 --cache=writeback", faults: allFaults},
	{name: "nbd-server", prepare: nbdServerConfig, command: `nbd-server -C "$PWD/conf" -p "$PWD/pid"`, export: "d", faults: allFaults},
}
