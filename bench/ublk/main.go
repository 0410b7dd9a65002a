//go:build linux

// Ublk compares the ublk server with the kernel's loop driver, both over a
// file in memory, in one guest. The program is its own guest's init.
//
//	go run ./bench/ublk [-accel tcg] [-profile cpu.pprof] [PEER...]
//
// A PEER is a program that prints the path of a device of 16 MiB or more, and serves it until its input ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stampede/stampede/recorder/guest"
	"github.com/stampede/stampede/recorder/guest/guestinit"
)

var (
	kernel  = flag.String("kernel", "", "the guest's kernel")
	accel   = flag.String("accel", "auto", "auto, kvm or tcg")
	round   = flag.Duration("round", 500*time.Millisecond, "the length of one of the five rounds of each measurement")
	profile = flag.String("profile", "", "write the CPU profile of the inline server to this `file`")
	inline  = flag.Bool("inline", false, "as the server, set ublk.Options.Inline")
	role    = flag.String("role", "host", "host, or in the guest client or server")
)

func main() {
	if guestinit.IsInit() {
		guestinit.Main()
	}
	flag.Parse()
	run, ok := map[string]func() error{"host": host, "client": compare, "server": serveUntilEOF}[*role]
	if !ok {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/ublk:", err)
		os.Exit(1)
	}
}

func host() (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx := context.Background()
	g, err := guest.Boot(ctx, guest.Options{Init: self, Files: flag.Args(), Kernel: *kernel, Accel: *accel, Notices: os.Stderr})
	if err != nil {
		return err
	}
	defer g.Close()
	client := guest.Command{
		Args:   append([]string{filepath.Base(self), "-role=client", "-round=" + round.String(), "-profile=" + *profile}, flag.Args()...),
		Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if *profile != "" {
		// The guest's files die with it, so the profile leaves as standard error.
		f, createErr := os.Create(*profile)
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
