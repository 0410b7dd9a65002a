package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/target"
	"github.com/stampede/stampede/spec"
	"github.com/stampede/stampede/ublk"
)

// Serve offers the built-in disk to other programs until ctx is cancelled. Of
// o it uses Target, which is "ublk" or an NBD URI, and SizeBytes, SectorBytes,
// WriteCache, Fault and Seed. It calls ready with the device's path or the URI.
//
// If file is not empty, the disk keeps its durable data there. Killing the
// process then loses the write cache, and serving the same file is the
// recovery.
func Serve(ctx context.Context, o Options, file string, ready func(address string)) error {
	o, err := o.Resolve(spec.Serve)
	if err != nil {
		return err
	}
	if o.Target != spec.TargetUblk && !nbd.IsURI(o.Target) {
		return fmt.Errorf("cannot serve on %q: the target is ublk or an NBD URI, such as nbd+unix:///?socket=disk.sock", o.Target)
	}
	export := nbd.Export{SizeBytes: cmp.Or(o.SizeBytes, mixedSizeBytes), SectorBytes: o.SectorBytes}
	d, err := newDisk(o, disk.Config{SizeBytes: export.SizeBytes, SectorBytes: export.SectorBytes, Path: file})
	if err != nil {
		return err
	}
	export.Backend = d.Backend()
	if o.Target == spec.TargetUblk {
		// Only a fault ever waits, and needs its calls to overlap.
		shape := ublk.Options{SizeBytes: export.SizeBytes, SectorBytes: int(export.SectorBytes), Inline: o.Fault == ""}
		return errors.Join(serveUblk(ctx, export.Backend, shape, ready), d.Close())
	}
	l, err := nbd.Listen(o.Target)
	if err == nil {
		ready(o.Target)
		err = nbd.Serve(ctx, l, export)
	}
	return errors.Join(err, d.Close())
}

func serveUblk(ctx context.Context, b ublk.Backend, o ublk.Options, ready func(string)) error {
	served, err := target.ServeUblk(b, o)
	if err != nil {
		return err
	}
	ready(served.Path())
	<-ctx.Done()
	return served.Close()
}

func newDisk(o Options, c disk.Config) (d *disk.Disk, err error) {
	if c.Fault, err = disk.ParseFault(o.Fault); err != nil {
		return nil, err
	}
	c.Seed, c.WriteCache = o.Seed, o.WriteCache || o.Crashes > 0
	return disk.New(c)
}
