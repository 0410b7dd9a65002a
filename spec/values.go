package spec

// A zero field stands for its default. So these values refuse a zero or a blank
// where a user who types it would mean something else. Their errors quote no
// text, which may be a password given to the wrong flag.

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/internal/secret"
)

// The kinds of value that are treated apart. Help text shows them.
const (
	kindSwitch  = "bool"
	kindCommand = "COMMAND"
	kindAddress = "ADDRESS"
)

const unlimited = math.MaxInt64

// value ties a flag to its field.
type value struct {
	kind     string
	choices  []string
	repeated bool
	set      func(text string) error
	// get spells the field as the flag takes it, with a text for each time that it is given. The default has none.
	get   func() []string
	clear func()
	// rewrite replaces each text in the field, and is nil for a field of another type.
	rewrite func(func(string) string)
}

func (v *value) Type() string          { return v.kind }
func (v *value) Set(text string) error { return v.set(text) }
func (v *value) String() string        { return strings.Join(v.get(), ",") }

func (v *value) listChoices() string {
	if len(v.choices) == 0 {
		return ""
	}
	return ": " + strings.Join(v.choices, ", ")
}

func scalar[T comparable](at *T, kind string, parse func(string) (T, error), format func(T) string) *value {
	var zero T
	return &value{
		kind: kind,
		set: func(text string) (err error) {
			*at, err = parse(text)
			return err
		},
		get: func() []string {
			if *at == zero {
				return nil
			}
			return []string{format(*at)}
		},
		clear: func() { *at = zero },
	}
}

// each is a flag that may be repeated, and has one element for each time.
func each[T comparable](at *[]T, element func(*T) *value) *value {
	var one T
	v := element(&one)
	all := &value{
		kind: v.kind, choices: v.choices, repeated: true,
		set: func(text string) error {
			err := v.set(text)
			*at = append(*at, one)
			return err
		},
		get: func() (texts []string) {
			for _, one = range *at {
				texts = append(texts, v.String())
			}
			return texts
		},
		clear: func() { *at = nil },
	}
	if v.rewrite != nil {
		all.rewrite = func(replace func(string) string) {
			*at = slices.Clone(*at)
			for i := range *at {
				one = (*at)[i]
				v.rewrite(replace)
				(*at)[i] = one
			}
		}
	}
	return all
}

func toggle(at *bool) *value {
	return scalar(at, kindSwitch, func(text string) (bool, error) {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return false, errors.New("give true or false")
		}
		return on, nil
	}, strconv.FormatBool)
}

func count[T int | int64](at *T, least, most int64) *value {
	return scalar(at, "N", func(text string) (T, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		switch {
		case err == nil && n >= least && n <= most:
			return T(n), nil
		case most == unlimited:
			return 0, fmt.Errorf("give a whole number, %d or more", least)
		}
		return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
	}, func(n T) string { return strconv.FormatInt(int64(n), 10) })
}

func seed(at *uint64) *value {
	return scalar(at, "N", func(text string) (uint64, error) {
		n, err := strconv.ParseUint(text, 0, 64)
		if err != nil {
			return 0, errors.New("give a whole number, 0 or more")
		}
		return n, nil
	}, func(n uint64) string { return strconv.FormatUint(n, 10) })
}

func period(at *time.Duration) *value {
	return scalar(at, "TIME", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
		if err != nil || d <= 0 {
			return 0, errors.New("give a time above zero with its unit, such as 500ms, 10s or 8h")
		}
		return d, nil
	}, time.Duration.String)
}

// "MB" is refused: tools disagree on what it means, and the wrong guess would overwrite the wrong bytes.
var sizePattern = regexp.MustCompile(`^(\d+) ?(?:b?|([kmgtp])(?:ib)?)$`)

// ParseSize reads a number of bytes, such as 4096, 64MiB or 64M, in any letter case.
func ParseSize(text string) (int64, error) {
	if match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); match != nil {
		shift := 10 * strings.Index(" kmgtp", match[2])
		if n, err := strconv.ParseInt(match[1], 10, 64); err == nil && n <= math.MaxInt64>>shift {
			return n << shift, nil
		}
	}
	return 0, errors.New("give bytes, or a whole number of KiB, MiB, GiB, TiB or PiB, such as 64MiB or 64M")
}

func formatSize(bytes int64) string {
	units := []string{"", "K", "M", "G", "T", "P"}
	for ; bytes%1024 == 0 && len(units) > 1; units = units[1:] {
		bytes /= 1024
	}
	return strconv.FormatInt(bytes, 10) + units[0]
}

func size(at *int64, leastBytes int64) *value {
	return scalar(at, "SIZE", func(text string) (int64, error) {
		n, err := ParseSize(text)
		if err == nil && n < leastBytes {
			err = errors.New("give more than 0 bytes, or leave the flag out for its default")
		}
		return n, err
	}, formatSize)
}

// anyText refuses the empty value of an unset shell variable, which would leave a part of the test out in silence.
func anyText(at *string, kind string) *value {
	v := scalar(at, kind, func(text string) (string, error) {
		switch {
		case strings.TrimSpace(text) == "":
			return "", errors.New("it may not be empty")
		case kind == kindCommand && text == secret.Program(text) && strings.HasSuffix(text, secret.Omitted):
			return "", errors.New("a log holds only the program's name: give the whole command")
		}
		return text, nil
	}, func(text string) string { return text })
	v.rewrite = func(replace func(string) string) { *at = replace(*at) }
	return v
}

func plain(at *string) *value   { return anyText(at, "TEXT") }
func command(at *string) *value { return anyText(at, kindCommand) }
func address(at *string) *value { return anyText(at, kindAddress) }

// word takes one of a few, in any letter case, and also as SQL spells it: "READ COMMITTED".
func word[T ~string](at *T, choices ...T) *value {
	var v *value
	v = scalar(at, "NAME", func(text string) (T, error) {
		given := T(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(strings.TrimSpace(text))))
		if !slices.Contains(choices, given) {
			return "", errors.New("choose from " + strings.Join(v.choices, ", "))
		}
		return given, nil
	}, func(choice T) string { return string(choice) })
	for _, choice := range choices {
		v.choices = append(v.choices, string(choice))
	}
	return v
}

// words takes any of a few, with commas or spaces between them. A repeated flag adds to it.
func words[T ~string](at *[]T, choices ...T) *value {
	var one T
	v := word(&one, choices...)
	return &value{
		kind: "LIST", choices: v.choices, repeated: true,
		set: func(text string) error {
			given := strings.Fields(strings.ReplaceAll(text, ",", " "))
			if len(given) == 0 {
				return errors.New("name at least one")
			}
			for _, text := range given {
				if err := v.set(text); err != nil {
					return err
				} else if !slices.Contains(*at, one) {
					*at = append(*at, one)
				}
			}
			return nil
		},
		get: func() []string {
			if len(*at) == 0 {
				return nil
			}
			texts := make([]string, len(*at))
			for i, choice := range *at {
				texts[i] = string(choice)
			}
			return []string{strings.Join(texts, ",")}
		},
		clear: func() { *at = nil },
	}
}
