package disk

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxChunkBytes = 64 << 20
	// A request waits out its window, and a crash waits for the request.
	maxWindow = time.Second
)

// Fault is a fault with its parameters. The zero Fault is none.
type Fault struct {
	Name string

	model      *model
	text       string
	chunkBytes int64
	poolBytes  int64
	rate       int64
	window     time.Duration
	idle       time.Duration
}

// ParseFault reads NAME or NAME:KEY=VALUE,..., such as
// "alloc-race:chunk=1MiB,rate=10", in any letter case. "" and "none" are no fault.
func ParseFault(text string) (Fault, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	if text == "" || text == "none" {
		return Fault{}, nil
	}
	name, settings, _ := strings.Cut(text, ":")
	i := slices.IndexFunc(catalog, func(m model) bool { return m.Name == name })
	if i < 0 {
		return Fault{}, fmt.Errorf("there is no fault %q; choose one of:\n%s", name, strings.TrimRight(FaultHelp(), "\n"))
	}
	f := Fault{Name: name, model: &catalog[i], text: text}
	for setting := range strings.SplitSeq(strings.ToLower(f.model.Defaults)+","+settings, ",") {
		if setting == "" {
			continue
		}
		if err := f.set(setting); err != nil {
			return Fault{}, fmt.Errorf("fault %s: %q: %w", name, setting, err)
		}
	}
	return f, nil
}

// String gives the fault in a form that ParseFault reads.
func (f Fault) String() string { return f.text }

// Durability says that only a crash can reveal the fault.
func (f Fault) Durability() bool { return f.model != nil && f.model.Kind == kindDurability }

// Needs gives the flags without which the fault cannot show, such as "--crashes 10", or "".
func (f Fault) Needs() string {
	if f.model == nil {
		return ""
	}
	return needs[f.model.Kind]
}

func (f *Fault) set(setting string) error {
	key, value, _ := strings.Cut(setting, "=")
	if !strings.Contains(","+f.model.Defaults, ","+key+"=") {
		return fmt.Errorf("no such parameter; this fault takes %s", f.model.Defaults)
	}
	var err error
	switch key {
	case "chunk":
		f.chunkBytes, err = parseChunk(value)
		return err
	case "pool":
		f.poolBytes, err = parseChunk(value)
		return err
	case "rate":
		if f.rate, err = strconv.ParseInt(value, 10, 64); err != nil || f.rate < 0 {
			return errors.New("give a whole number N, for one request in N, or 0 for the same disk without its defect")
		}
	case "window":
		if f.window, err = time.ParseDuration(value); err != nil || f.window < 0 || f.window > maxWindow {
			return fmt.Errorf("give a time of at most %v, such as 50us", maxWindow)
		}
	case "idle":
		if f.idle, err = time.ParseDuration(value); err != nil || f.idle <= 0 {
			return errors.New("give a time, such as 500ms")
		}
	}
	return nil
}

func parseChunk(text string) (int64, error) {
	digits := strings.TrimRight(text, "kmib")
	units := map[string]int64{"": 1, "b": 1, "k": 1 << 10, "kib": 1 << 10, "m": 1 << 20, "mib": 1 << 20}
	n, err := strconv.ParseInt(digits, 10, 32)
	n *= units[text[len(digits):]]
	if err != nil || n <= 0 || n > maxChunkBytes || n%minSectorBytes != 0 {
		return 0, errors.New("give a multiple of 512 bytes up to 64MiB, such as 64KiB")
	}
	return n, nil
}
