package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/stampede/stampede/recorder/internal/device"
)

const (
	greetingWord   = "stampede-agent "
	unknownVersion = "(devel)"
)

// version is that of this module, whichever program it is built into.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if strings.HasPrefix(reflect.TypeFor[hello]().PkgPath(), m.Path+"/") && m.Version != "" && m.Replace == nil {
				return m.Version
			}
		}
	}
	return unknownVersion
}

func greet(out io.Writer) error {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // only Linux has it
	_, err := fmt.Fprintf(out, "%s%d %s %s %s\n", greetingWord, protocol, version(), runtime.GOOS, strings.TrimSpace(string(release)))
	return err
}

var errNoGreeting = errors.New("no agent answered")

// readGreeting returns the agent's system. It refuses another version even if
// the protocol is the same, since the guards and the stamps are the agent's.
func readGreeting(in *bufio.Reader, ours string) (system string, err error) {
	line, err := in.ReadSlice('\n')
	text := string(line)
	if text == "" {
		return "", errNoGreeting
	}
	fields := strings.SplitN(strings.TrimSpace(text), " ", 4)
	switch {
	case err != nil || !strings.HasPrefix(text, greetingWord) || len(fields) < 4:
		noise, _, _ := strings.Cut(text, greetingWord)
		err = fmt.Errorf("%.200q came on standard output before the agent's greeting: "+
			"if a login script such as .bashrc prints it, have that print only for interactive shells, or to standard error", strings.TrimSpace(noise))
	case strings.HasSuffix(text, "\r\n"):
		err = errors.New("the link passes through a terminal, which changes bytes: leave out -t")
	case fields[1] != fmt.Sprint(protocol) || fields[2] != ours && fields[2] != unknownVersion && ours != unknownVersion:
		err = fmt.Errorf("the agent is version %.80q with protocol %.20s, and this program is %q with protocol %d: install the same version on both sides",
			fields[2], printable(fields[1]), ours, protocol)
	default:
		return fmt.Sprintf("%.200s", printable(fields[3])), nil
	}
	return "", device.Unusable(err)
}
