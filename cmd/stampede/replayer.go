package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest"
)

// A replayer sends logs to the target that the flags name, on this host or in a guest.
type replayer struct {
	cmd       *cobra.Command
	live      liveFlags
	vm        vmFlags
	recording *recordflags.Flags
	options   recorder.Options
	// guest serves one replay after another, until one of them goes wrong.
	guest *guest.Guest
}

func bindReplayer(cmd *cobra.Command) *replayer {
	p := &replayer{cmd: cmd, recording: recordflags.BindTarget(cmd)}
	p.live.bindBlock(cmd)
	p.vm.bind(cmd)
	return p
}

// prepare follows the parsing of the flags.
func (p *replayer) prepare() (err error) {
	p.options, err = p.recording.Options()
	p.live.output = p.recording.Output
	p.options.Outputs = p.live.outputs()
	p.vm.prepare(p.cmd, &p.options)
	return err
}

func (p *replayer) replay(ctx context.Context, log formats.Reader, w io.Writer) error {
	if !p.vm.wanted(p.cmd) {
		return recorder.Replay(ctx, w, log, p.options)
	}
	var input bytes.Buffer
	copied, err := formats.NewLogWriter(&input, log.Header())
	if err == nil {
		err = formats.Copy(copied, log)
	}
	if err != nil && !errors.Is(err, formats.ErrCut) {
		return err
	}
	if p.guest == nil {
		if p.guest, err = guest.Boot(ctx, p.vm.options); err != nil {
			return err
		}
	}
	err = recordInGuest(ctx, p.guest, guest.Command{Args: append(p.recording.Args(), "--replay", standardStream), Stdin: &input, Stdout: w, Stderr: p.cmd.ErrOrStderr()})
	if err != nil {
		// The next replay must not inherit a stuck device.
		p.close()
	}
	return err
}

func (p *replayer) close() {
	if p.guest != nil {
		_ = p.guest.Close() // It only kills.
		p.guest = nil
	}
}

// openToReplay refuses a witness.
func openToReplay(path string) (formats.Reader, error) {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return nil, fmt.Errorf("the log to replay: %w", err)
	}
	whole, err := replaylog.RefuseWitness(log)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return whole, nil
}

// file replays a stored log. Each replay gets a guest of its own, whose files are as they were copied in.
func (p *replayer) file(path string) recordFunc {
	return func(ctx context.Context, w io.Writer) error {
		defer p.close()
		log, err := openToReplay(path)
		if err != nil {
			return err
		}
		defer log.Close()
		if h := log.Header(); h.Crashes > 0 || len(h.Actions) > 0 {
			if log, err = asItWent(log, path); err != nil {
				return err
			}
		}
		return p.replay(ctx, log, w)
	}
}

// asItWent has a log plan only the actions that it holds. A run that was stopped at a
// violation had planned more, and a replay without those could never pass.
func asItWent(log formats.Reader, path string) (formats.Reader, error) {
	ahead, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return nil, err
	}
	var planned replaylog.Planned
	// The replay itself reports a bad end.
	for events, err := ahead.Next(); err == nil; events, err = ahead.Next() {
		for i := range events {
			planned.Add(&events[i])
		}
	}
	return withHeader{log, planned.Into(log.Header())}, ahead.Close()
}

type withHeader struct {
	formats.Reader
	header formats.Header
}

func (r withHeader) Header() formats.Header { return r.header }
