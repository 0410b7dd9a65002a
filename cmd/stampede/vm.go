package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest"
)

// vmFlags move a recording into a throwaway guest.
type vmFlags struct {
	enabled, forDisk bool
	options          guest.Options
}

func (v *vmFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&v.enabled, "vm", false, "record in a throwaway QEMU guest that has ublk; needs no root")
	flags.StringVar(&v.options.Kernel, "kernel", "", "the guest's kernel: the `PATH` of an image or an unpacked package, or \"download\" (default an installed one, else download)")
	flags.StringArrayVar(&v.options.Files, "copy", nil, "copy `SOURCE[:DESTINATION]` into the guest, a program with its libraries; may be repeated")
	v.options.Accel = "auto"
	bindChoice(cmd, &v.options.Accel, "accel", "how the guest runs", "auto", "kvm", "tcg")
}

// prepare fits the guest to a run. A vhost-user target leaves the recorder on the host, and only sends its requests from a guest.
func (v *vmFlags) prepare(cmd *cobra.Command, o *recorder.Options) {
	v.forDisk = slices.ContainsFunc(append([]string{o.Target}, o.Also...), func(address string) bool {
		return strings.HasPrefix(strings.ToLower(address), "vhost-user:")
	})
	v.options.Notices = cmd.ErrOrStderr()
	options := v.options
	o.Guest = func(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
		return guest.Attach(ctx, options, socket)
	}
	if info, err := os.Stat(o.Base); err == nil && info.Mode().IsRegular() && !slices.Contains(v.options.Files, o.Base) {
		v.options.Files = append(slices.Clip(v.options.Files), o.Base)
	}
}

// wanted takes any of the guest's flags for --vm. Ignoring them would aim at
// the host a run that was meant for a guest's device of the same name.
func (v *vmFlags) wanted(cmd *cobra.Command) bool {
	return !v.forDisk && (v.enabled || slices.ContainsFunc([]string{"kernel", "copy", "accel"}, cmd.Flags().Changed))
}

// recorder boots a guest for each log, so that no run inherits a stuck device.
func (v *vmFlags) recorder(cmd *cobra.Command, args []string) recordFunc {
	return func(ctx context.Context, log io.Writer) error {
		g, err := guest.Boot(ctx, v.options)
		if err != nil {
			return err
		}
		return errors.Join(recordInGuest(ctx, g, guest.Command{Args: args, Stdout: log, Stderr: cmd.ErrOrStderr()}), g.Close())
	}
}

// recordInGuest runs the recorder with the flags c.Args, and has it write its log to c.Stdout.
func recordInGuest(ctx context.Context, g *guest.Guest, c guest.Command) error {
	c.Args = slices.Concat([]string{"stampede-record", "-o", "-"}, c.Args)
	switch exitCode, err := g.Run(ctx, c); {
	case err != nil:
		return fmt.Errorf("%w: %w", recorder.ErrAborted, err)
	case exitCode == exitCodes[checker.Invalid]:
		return errors.New("the recorder in the guest refused the run, for the reason on standard error")
	case exitCode != 0:
		return fmt.Errorf("%w: the recorder in the guest ended with exit code %d", recorder.ErrAborted, exitCode)
	}
	return nil
}
