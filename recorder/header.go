package recorder

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// The settings that give the range of a run, which a replay must have room for.
const (
	settingOffset = "offset_bytes"
	settingLength = "length_bytes"
)

func newHeader(o Options, info device.Info, g geometry, runID uint64) formats.Header {
	h := formats.Header{
		Model: formats.ModelBlock, Contract: o.Contract, RunID: fmt.Sprintf("%016x", runID), Started: time.Now(),
		Seed: o.Seed, Workload: o.Workload, Workers: o.Workers, Target: redact(o.Target), Fault: o.Fault,
		Kernel: kernel(), Crashes: o.Crashes, Device: g.device(o, info), Settings: map[string]string{},
	}
	if h.Contract == "" {
		if h.Contract = formats.Regular; o.builtIn() {
			h.Contract = formats.Linearizable
		}
	}
	for _, arg := range o.Command {
		h.Command = append(h.Command, redact(arg))
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for name, value := range map[string]string{
		settingOffset: number(g.blocks.Block * g.blockBytes), settingLength: number(g.blocks.Count * g.blockBytes),
		"ops": number(o.Ops), "duration": o.Duration.String(), "idle": o.Idle.String(),
		"max_io_bytes": number(info.MaxIOBytes), "max_zero_bytes": number(info.MaxZeroBytes), "max_discard_bytes": number(info.MaxDiscardBytes),
		"server": redact(o.Server), "crash_cmd": redact(o.CrashCommand), "recover_cmd": redact(o.RecoverCommand),
	} {
		if value != "" && value != "0" && value != "0s" {
			h.Settings[name] = value
		}
	}
	return h
}

func kernel() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // only Linux has it
	return strings.TrimSpace(runtime.GOOS + " " + string(release))
}

// secrets matches the usual ways to put a password into a command: after a
// telling name, as the -P of ipmitool, and inside a URL.
var secrets = regexp.MustCompile(`(?i:((?:password|passwd|secret|token)[\w-]*=|--[\w-]*(?:password|passwd|secret|token) +))(?:'[^']*'|"[^"]*"|[^\s&,]+)` +
	`|(ipmitool\b.*? -P *)\S+|(://[^/\s:@]*:)[^/\s]+(@)`)

// redact hides passwords, since logs get attached to bug reports.
func redact(text string) string { return secrets.ReplaceAllString(text, "${1}${2}${3}***${4}") }
