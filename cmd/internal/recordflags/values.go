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

// extent is a Size that says how much is written, where the default is all.
type extent Size

func (e *extent) Type() string   { return (*Size)(e).Type() }
func (e *extent) String() string { return (*Size)(e).String() }

func (e *extent) Set(text string) error {
	if err := (*Size)(e).Set(text); err != nil || *e > 0 {
		return err
	}
	return errors.New("give more than 0 bytes, or leave the flag out for its default")
}

// text refuses the empty value of an unset shell variable, which would leave a part of the test out in silence.
type text string

func (t *text) Type() string   { return "string" }
func (t *text) String() string { return string(*t) }

func (t *text) Set(value string) error {
	if *t = text(value); strings.TrimSpace(value) == "" {
		return errors.New("it may not be empty")
	}
	return nil
}

// list is words with commas between them. A repeated flag adds to it.
type list []string

func (l *list) Type() string   { return "LIST" }
func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(text string) error {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
	if *l = append(*l, words...); len(words) == 0 {
		return errors.New("name at least one")
	}
	return nil
}
