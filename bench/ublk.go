//go:build linux

package main

// This program is its own guest's init. A PEER is a program that prints the path of
// a device of 16 MiB or more, and serves it until its input ends.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stampede/stampede/recorder/guest"
)

// ublkBench is one of three processes: that on the host, and in the guest the client and each server.
type ublkBench struct {
	kernel, accel, profile string
	round                  time.Duration
	inline                 bool
	peers                  []string
}

func ublkBenchmark(flags *flag.FlagSet) runner {
	var b ublkBench
	flags.StringVar(&b.kernel, "kernel", "", "the guest's kernel")
	flags.StringVar(&b.accel, "accel", "auto", "auto, kvm or tcg")
	flags.DurationVar(&b.round, "round", 500*time.Millisecond, "the length of one of the five rounds of each measurement")
	flags.StringVar(&b.profile, "profile", "", "write the CPU profile of the inline server to this `file`")
	flags.BoolVar(&b.inline, "inline", false, "as the server, set ublk.Options.Inline")
	role := flags.String("role", "host", "host, or in the guest client or server")
	return func(ctx context.Context, _ string) error {
		b.peers = flags.Args()
		switch *role {
		case "client":
			return b.compareDevices()
		case "server":
			return b.serveUntilEOF()
		}
		return b.host(ctx)
	}
}

func (b ublkBench) host(ctx context.Context) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	g, err := guest.Boot(ctx, guest.Options{Init: self, Files: b.peers, Kernel: b.kernel, Accel: b.accel, Notices: os.Stderr})
	if err != nil {
		return err
	}
	defer g.Close()
	client := guest.Command{
		Args:   append([]string{filepath.Base(self), "ublk", "-role=client", "-round=" + b.round.String(), "-profile=" + b.profile}, b.peers...),
		Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if b.profile != "" {
		// The guest's files die with it, so the profile leaves as standard error.
		f, createErr := os.Create(b.profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		client.Stderr = f
	}
	code, err := g.Run(ctx, client)
	if err == nil && code != 0 {
		return fmt.Errorf("the benchmark exited with %d in the guest", code)
	}
	return err
}
