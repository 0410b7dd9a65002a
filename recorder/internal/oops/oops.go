// Package oops finds Linux's reports of its own bugs in the text of a console.
package oops

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"

	"github.com/stampede/stampede/internal/title"
)

// Report is an oops, a BUG, a WARNING, a panic, or a report of KASAN, UBSAN, lockdep or their kind.
type Report struct {
	// Title is the same from run to run.
	Title string
	// Trace is the report's lines, without their times.
	Trace []string
	// Excuse says why the kernel is not to blame, and is empty if it is.
	Excuse string
}

const maxTraceLines = 120

var (
	timestamp = regexp.MustCompile(`^\[ *\d+\.\d+\](?:\[ *[TC]\d+\])? ?`)
	// A driver's own "WARNING:", as md's about the layout of an array, is advice. The kernel's name a place or a lock.
	opening = regexp.MustCompile(`^(?:BUG: |kernel BUG at |Oops: |Internal error: |Unable to handle kernel |UBSAN: |Kernel panic - not syncing: ` +
		`|(?:general protection fault|invalid opcode|divide error|stack segment|int3)\b.*\[#\d+\]` +
		`|WARNING: (?:CPU: \d+ |\S+:\d+ at |.*\b(?:lock|unlock|RCU usage)))`)
	// A busy host alone makes an emulated processor look stuck.
	stall   = regexp.MustCompile(`^BUG: (?:soft|workqueue) lockup`)
	closing = regexp.MustCompile(`^---\[ end |^Kernel Offset: `)

	// warning has the form of before Linux 6.19, and then that of after.
	warning = regexp.MustCompile(`^WARNING: (?:CPU: \d+ PID: \d+ at \S+|\S+:\d+ at) (\w+)`)
	// counter has the function in which an x86 or an arm64 processor was.
	counter = regexp.MustCompile(`^(?:RIP: [[:xdigit:]]+:|pc : )(\w+)[\w.]*\+0x`)
	frame   = regexp.MustCompile(`^ (\w+)[\w.]*\+0x`)
	// reporter matches the functions that only report a bug, or that every caller may get wrong.
	reporter = regexp.MustCompile(`^_*(?:dump_stack|show_stack|v?panic|warn|report|print_|check_|k?asan|ubsan|handle_|might_|schedule_bug|lock_|lockdep|validate_chain|mark_lock` +
		`|list_(?:add|del)|refcount_|mem(?:cpy|set|move)|(?:raw_)?spin_|mutex_|asm_|exc_|do_(?:trap|error_trap)|die|oops_end)`)
	// details are what differs between runs: the place in a function and in the source, an address, a task.
	details = regexp.MustCompile(`(?:\.\w+)*\+0x.*|:\d+(?::\d+)?!?$|,? (?:(?:probably |maybe )?for [\w -]*)?address:? .*| at virtual address .*|: \S+/\d+/0x.*|:? [[:xdigit:]]{4} \[#.*|^Oops: `)
)

var excuses = []struct {
	sign   *regexp.Regexp
	excuse string
}{
	{regexp.MustCompile(`^(?:Oops: )?int3`), "the emulator failed: QEMU let a processor run code that the kernel had half patched (Oops: int3); run again, or use KVM or a newer QEMU"},
	{regexp.MustCompile(`sysrq triggered crash`), "a command crashed the guest's kernel: with --disk, --crashes does that and boots it again"},
	{regexp.MustCompile(`Attempted to kill init`), "the guest's init died"},
	{regexp.MustCompile(`not syncing: (?:System is deadlocked on memory|Out of memory)`), "the guest ran out of memory: that also holds every file that it writes"},
}

// Find returns the first report, as far as it has been printed, or nil. The first innocentBytes of the text need not be searched again.
func Find(console []byte) (r *Report, innocentBytes int) {
	for raw := range bytes.Lines(console) {
		if !bytes.HasSuffix(raw, []byte("\n")) {
			break
		}
		line := timestamp.ReplaceAllString(strings.TrimRight(string(raw), "\r\n"), "")
		if r == nil && (!opening.MatchString(line) || stall.MatchString(line)) {
			innocentBytes += len(raw)
			continue
		}
		r = cmp.Or(r, &Report{})
		r.Trace = append(r.Trace, line)
		if closing.MatchString(line) || len(r.Trace) == maxTraceLines {
			break
		}
	}
	if r == nil {
		return nil, innocentBytes
	}
	r.Title = titleOf(r.Trace)
	for _, e := range excuses {
		if e.sign.MatchString(r.Trace[0]) {
			r.Excuse = e.excuse
		}
	}
	return r, innocentBytes
}

// titleOf is the kind of bug, and the function that has it.
func titleOf(trace []string) string {
	kind, function := title.Of(details.ReplaceAllString(trace[0], "")), ""
	if m := warning.FindStringSubmatch(trace[0]); m != nil {
		kind, function = "WARNING", m[1]
	} else if strings.Contains(trace[0], "+0x") {
		return kind
	}
	for _, line := range trace {
		if function != "" && !reporter.MatchString(function) {
			break
		}
		for _, place := range []*regexp.Regexp{counter, frame} {
			if m := place.FindStringSubmatch(line); m != nil {
				function = m[1]
			}
		}
	}
	if function == "" {
		return kind
	}
	return kind + " in " + function
}
