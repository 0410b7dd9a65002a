package guest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/host"
)

// Hypervisor boots guests for recorder.Recorder.
type Hypervisor struct {
	options Options

	mu sync.Mutex
	// parts is nil until a boot has found them, so that every boot of a run has the same kernel.
	parts *parts
}

// parts is what every guest of a Hypervisor is made of.
type parts struct {
	accel      accelerator
	arch       architecture
	qemu, init string
	kernel     kernel
	config     inside.Config
}

// New looks at nothing yet, since most runs need no guest.
func New(o Options) *Hypervisor {
	if o.Notices == nil {
		o.Notices = io.Discard
	}
	return &Hypervisor{options: o}
}

func (v *Hypervisor) findParts(ctx context.Context) (p *parts, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.parts != nil {
		return v.parts, nil
	}
	p, o := &parts{}, v.options
	if p.accel, err = parseAccel(o.Accel); err != nil {
		return nil, err
	}
	if p.init, p.arch, err = findInit(o.Init); err != nil {
		return nil, err
	}
	if p.qemu, err = p.arch.findQEMU(); err != nil {
		return nil, err
	}
	p.config = inside.Config{Init: filepath.Base(p.init), Env: os.Environ()}
	if p.config.WorkDir, err = realPath("."); err != nil {
		return nil, err
	}
	for _, text := range o.Files {
		file, err := parseCopy(text, p.config.WorkDir)
		if err != nil {
			return nil, fmt.Errorf("--copy %s: %w", text, err)
		}
		p.config.Copies = append(p.config.Copies, file)
	}
	if p.kernel, err = findKernel(ctx, o.Kernel, p.arch, o.Notices); err != nil {
		return nil, err
	}
	p.config.ModuleDir, v.parts = p.kernel.moduleDir, p
	return p, nil
}

// realPath is absolute and passes no symbolic link, so it means the same under any root.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Boot starts a guest and waits until it is ready. It ends with Close, or with this process.
func (v *Hypervisor) Boot(ctx context.Context, h host.Hardware) (host.Machine, error) {
	p, err := v.findParts(ctx)
	if err != nil {
		return nil, err
	}
	spec := machineSpec{parts: p, config: p.config, arguments: h.Arguments, vhostUser: h.VhostUser}
	if h.Portal != "" {
		network, err := networkArgs(h.Portal)
		if err != nil {
			return nil, err
		}
		spec.arguments, h.Modules = slices.Concat(h.Arguments, network), append([]string{"virtio_net"}, h.Modules...)
	}
	spec.config.Disks, spec.config.Network, spec.config.Modules = h.Disks, h.Portal != "", p.kernel.moduleFiles(h.Modules)
	m, err := bootAccelerated(ctx, spec, p.accel, v.options.Notices)
	if err != nil {
		return nil, err
	}
	return m, nil
}
