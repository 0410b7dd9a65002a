package journal

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/stampede/stampede/formats"
)

// Summary is what a log says of an error: its first line. The rest may be a server's output, with anything in it.
func Summary(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("%.1000s", Redact(line))
}

// DetailOf is what an outcome says of an error.
func DetailOf(err error) *formats.Detail {
	detail := &formats.Detail{Text: Summary(err)}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		detail.Code = errnoName(errno)
	}
	return detail
}

// secrets matches the usual ways to put a password into a command: after a
// telling name, as the -P of ipmitool, and inside a URL.
var secrets = regexp.MustCompile(`(?i:((?:password|passwd|secret|token)[\w-]*=|--[\w-]*(?:password|passwd|secret|token) +))(?:'[^']*'|"[^"]*"|[^\s&,]+)` +
	`|(ipmitool\b.*? -P *)\S+|(://[^/\s:@]*:)[^/\s]+(@)`)

// Redact hides passwords, since logs get attached to bug reports.
func Redact(text string) string { return secrets.ReplaceAllString(text, "${1}${2}${3}***${4}") }
