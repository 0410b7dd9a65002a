package server

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/stampede/stampede/internal/title"
)

// Death is the end of a process by a bug of its own, or by giving up.
type Death struct {
	// Title is the same from run to run.
	Title string
	// OnPurpose says that a correct server may end so when its storage fails: by an abort, a panic or SIGBUS.
	OnPurpose bool
}

// fatalSignals has the name of each, and the words of a shell or of PostgreSQL whose child had it.
var fatalSignals = []struct {
	signal      syscall.Signal
	name, words string
}{
	{syscall.SIGSEGV, "SIGSEGV", "Segmentation fault"},
	{syscall.SIGILL, "SIGILL", "Illegal instruction"},
	{syscall.SIGFPE, "SIGFPE", "Floating point exception"},
	{syscall.SIGBUS, "SIGBUS", "Bus error"},
	{syscall.SIGABRT, "SIGABRT", "Aborted"},
}

const rustPanicStatus = 101

var (
	sanitizerSummary = regexp.MustCompile(`^SUMMARY: (\w+Sanitizer: .*)`)
	goPanic          = regexp.MustCompile(`^(?:panic|fatal error): .*`)
	goStack          = regexp.MustCompile(`^goroutine \d+ .*\[.*\]:$`)
	goFrame          = regexp.MustCompile(`^((?:\S*/)?([\w-]+)\.\S+)\(.*\)$`)
	rustPanic        = regexp.MustCompile(`^thread '.*' (?:\(\d+\) )?(panicked at .*)`)
	// These are the last words of glibc's assert and allocator, GLib, C++ and PostgreSQL.
	assertion = regexp.MustCompile("([\\w*]+: Assertion `.*' failed|[\\w*]+: assertion failed.*|[\\w*]+: code should not be reached|failed Assert\\(\".*\"\\)|PANIC: .*" +
		`|^(?:free|malloc|realloc)\(\): .*|^double free or corruption.*|^\*\*\* .* \*\*\*|^terminate called .*)`)
	// childEnded has the words of dash, bash, PostgreSQL and Go's runtime. The first two leave no other sign.
	childEnded = regexp.MustCompile(`^(?:(?:.*: line \d+: +\d+ ([A-Z][a-z ]+?)(?:  .*| \(core dumped\).*)?)|([A-Z][a-z ]+?)(?: \(core dumped\))?` +
		`|.*\(PID \d+\) was terminated by signal \d+: ([A-Z][a-z ]+)|(SIG[A-Z]+): [a-z -]+)$`)
)

// deathWords spare most lines of a busy server the patterns above.
var deathWords = []string{
	"Sanitizer", "panic: ", "fatal error: ", "panicked at ", "ssertion ", "failed Assert", "PANIC: ", "should not be reached", "(): ", "double free", "*** ",
	"terminate called", "SIG", "Segmentation fault", "Illegal instruction", "Floating point exception", "Bus error", "Aborted",
}

func mayReportDeath(line string) bool {
	if !slices.ContainsFunc(deathWords, func(word string) bool { return strings.Contains(line, word) }) {
		return false
	}
	return strings.Contains(line, "Sanitizer: ") || goPanic.MatchString(line) || rustPanic.MatchString(line) || assertion.MatchString(line) || signalIn(line) != 0
}

func signalIn(line string) syscall.Signal {
	if m := childEnded.FindStringSubmatch(line); m != nil {
		for _, f := range fatalSignals {
			if slices.Contains(m[1:], f.words) || m[4] == f.name {
				return f.signal
			}
		}
	}
	return 0
}

// signal sees through a shell, which passes on its command's signal as an exit status.
func (e ExitError) signal() syscall.Signal {
	return cmp.Or(e.Signal, syscall.Signal(max(e.Status-128, 0)))
}

// Requested reports whether the process ended well, or by a signal with which a server is stopped.
func (e ExitError) Requested() bool {
	return e == ExitError{} || slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGINT, syscall.SIGHUP}, e.signal())
}

// Death reports whether any of the processes has died, and names the gravest death.
func (s State) Death() (Death, bool) {
	exits := append([]ExitError{s.Exit}, s.Others...)
	var signals []syscall.Signal
	for _, exit := range exits {
		signals = append(signals, exit.signal())
	}
	for _, line := range s.Excerpt {
		signals = append(signals, signalIn(line))
	}
	// A sanitizer may be told to report and go on.
	if _, m := s.find(sanitizerSummary); m != nil && slices.ContainsFunc(exits, func(e ExitError) bool { return !e.Requested() }) {
		return Death{Title: title.Of(m[1])}, true
	}
	// A program that has recovered may print the same, but by a call of its own.
	if at, m := s.find(goPanic); m != nil && slices.ContainsFunc(s.Excerpt[at:], goStack.MatchString) && !slices.Contains(s.Excerpt[at:], "runtime/debug.Stack()") {
		return Death{Title: title.Of(m[0] + goFunction(s.Excerpt[at:])), OnPurpose: true}, true
	}
	for _, f := range fatalSignals {
		if slices.Contains(signals, f.signal) {
			d := Death{Title: f.name, OnPurpose: f.signal == syscall.SIGABRT || f.signal == syscall.SIGBUS}
			if why := s.complaint(); why != "" && f.signal == syscall.SIGABRT {
				d.Title += ": " + why
			}
			return d, true
		}
	}
	// A Rust program may outlive the panic of a thread.
	if _, m := s.find(rustPanic); m != nil && slices.Contains(exits, ExitError{Status: rustPanicStatus}) {
		return Death{Title: s.complaint(), OnPurpose: true}, true
	}
	return Death{}, false
}

// LastWords is the output that says most about a death.
func (s State) LastWords() []string {
	if len(s.Excerpt) > 0 {
		return s.Excerpt
	}
	return s.Output
}

func (s State) find(pattern *regexp.Regexp) (at int, match []string) {
	if at = slices.IndexFunc(s.Excerpt, pattern.MatchString); at < 0 {
		return at, nil
	}
	return at, pattern.FindStringSubmatch(s.Excerpt[at])
}

// complaint is that of an assertion or a Rust panic, if there was one.
func (s State) complaint() string {
	if at, m := s.find(rustPanic); m != nil {
		if at+1 < len(s.Excerpt) && strings.HasSuffix(m[1], ":") {
			m[1] += " " + s.Excerpt[at+1]
		}
		return title.Of(m[1])
	}
	if _, m := s.find(assertion); m != nil {
		return title.Of(m[1])
	}
	return ""
}

// goFunction names the first function of a stack that is not the runtime's.
func goFunction(stack []string) string {
	for _, line := range stack {
		if m := goFrame.FindStringSubmatch(line); m != nil && m[2] != "runtime" && !strings.HasPrefix(line, "internal/") {
			return " in " + m[1]
		}
	}
	return ""
}

// How is Error, but the same whether a signal ended the server or the shell above it.
func (e ExitError) How() string {
	if e.Requested() {
		e = ExitError{Signal: e.signal()}
	}
	return e.Error()
}
