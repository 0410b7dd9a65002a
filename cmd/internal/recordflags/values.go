package recordflags

// The options take 0 to mean their default. These values refuse it where a
// user who types it would mean something else.

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

type count int

func (c *count) Type() string   { return "N" }
func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(text string) error {
	n, err := parseCount(text, strconv.IntSize)
	*c = count(n)
	return err
}

type bigCount int64

func (c *bigCount) Type() string   { return "N" }
func (c *bigCount) String() string { return strconv.FormatInt(int64(*c), 10) }

func (c *bigCount) Set(text string) error {
	n, err := parseCount(text, 64)
	*c = bigCount(n)
	return err
}

func parseCount(text string, bits int) (int64, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil || n < 1 {
		return 0, errors.New("give a whole number, 1 or more")
	}
	return n, nil
}

type period time.Duration

func (p *period) Type() string { return "TIME" }

func (p *period) String() string {
	if *p == 0 {
		return "0"
	}
	return time.Duration(*p).String()
}

func (p *period) Set(text string) error {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d <= 0 {
		return errors.New("give a time with its unit, such as 500ms, 10s or 8h")
	}
	*p = period(d)
	return nil
}

// Size is a flag that holds a number of bytes, such as 4096, 64MiB or 64M.
type Size int64

// Type names the value in help text.
func (s *Size) Type() string { return "SIZE" }

func (s *Size) String() string { return strconv.FormatInt(int64(*s), 10) }

// "MB" is refused: tools disagree on what it means, and the wrong guess would overwrite the wrong bytes.
var sizePattern = regexp.MustCompile(`^(\d+) ?(?:b?|([kmgtp])(?:ib)?)$`)

// Set reads a size in any letter case.
func (s *Size) Set(text string) error {
	if match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); match != nil {
		shift := 10 * strings.Index(" kmgtp", match[2])
		if n, err := strconv.ParseInt(match[1], 10, 64); err == nil && n <= math.MaxInt64>>shift {
			*s = Size(n << shift)
			return nil
		}
	}
	return errors.New("give bytes, or a whole number of KiB, MiB, GiB, TiB or PiB, such as 64MiB or 64M")
}
