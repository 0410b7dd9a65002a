package describe

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

type integer interface {
	int | int64 | uint32 | uint64
}

var english = message.NewPrinter(language.English)

// Number groups thousands. Values and addresses are not grouped, so that they can be searched for.
func Number[T integer](n T) string { return english.Sprint(n) }

// Count is a number of things, given their singular: "1 write", "1,200 crashes".
func Count[T integer](n T, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "sh"):
		noun += "es"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Size is a number of bytes, to four digits: "512 bytes", "64 KiB", "1.5 GiB".
func Size[T integer | float64](bytes T) string {
	n := float64(bytes)
	if n < 1024 {
		return Count(int64(n), "byte")
	}
	units := []string{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for n /= 1024; n >= 1024 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return strconv.FormatFloat(n, 'g', 4, 64) + " " + units[0]
}

// Distance says where one address lies from another: "32 GiB lower".
func Distance(bytes int64) string {
	if bytes < 0 {
		return Size(-float64(bytes)) + " lower"
	}
	return Size(bytes) + " higher"
}

// Share is part of a whole in percent. It rounds nothing to 0% or 100%.
func Share(part, whole float64) string {
	switch share := strconv.FormatFloat(100*part/whole, 'f', 1, 64) + "%"; {
	case share == "0.0%" && part > 0:
		return "under 0.1%"
	case share == "100.0%" && part < whole:
		return "over 99.9%"
	default:
		return share
	}
}

// Duration rounds to about three digits.
func Duration(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
