package target

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// Route says where one path to a volume leads.
type Route struct {
	// Via is the command that reaches an agent, and is empty for this process.
	Via string
	// Address is a path or a URI, as it is seen from there.
	Address string
}

// Routes pairs each host with each address. Without vias the one host is this one.
func Routes(vias, addresses []string) (routes []Route) {
	if len(vias) == 0 {
		vias = []string{""}
	}
	for _, via := range vias {
		for _, a := range addresses {
			routes = append(routes, Route{via, a})
		}
	}
	return routes
}

// String holds no password.
func (r Route) String() string {
	if r.Via == "" {
		return journal.Redact(r.Address)
	}
	return journal.Redact(r.Address + " via " + r.Via)
}

// IsPath reports whether this process opens the route as a block device or a file.
func (r Route) IsPath() bool { return r.Via == "" && address.IsPath(r.Address) }

// File is the block device or file that the route names now, or nil.
func (r Route) File() fs.FileInfo {
	if !r.IsPath() {
		return nil
	}
	info, _ := os.Stat(r.Address)
	return info
}

func (r Route) open(ctx context.Context, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	if r.Via != "" {
		return nil, device.Unusable(errors.New("this build has no agent for --via"))
	}
	d, err := address.Open(ctx, r.Address, o)
	if err != nil {
		return nil, err
	}
	return volume.Local(d, stamps), nil
}
