// Package ignored makes sure that a key which a reader does not know never decides a verdict in silence.
// It is refused where a field that has a default is missing, since it may be that field under another name.
// Anywhere else it is remembered for the report.
package ignored

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

// Keys gathers the names of the first ignored keys of one file.
type Keys struct {
	// Lenient refuses only a key that is one slip from a missing field.
	Lenient bool
	names   []string
}

const maxNames, maxNameBytes = 20, 40

// Add remembers a name.
func (k *Keys) Add(name string) {
	if name = name[:min(len(name), maxNameBytes)]; len(k.names) < maxNames && !slices.Contains(k.names, name) {
		k.names = append(k.names, strings.Clone(name))
	}
}

// Names lists them in the order in which they were met.
func (k *Keys) Names() []string { return slices.Clone(k.names) }

// Check takes a record once all that is wanted of it has been read, and the fields of it that have defaults.
func (k *Keys) Check(r *edn.Record, defaults ...string) {
	for name := range r.Unread() {
		k.Refuse(r, name, defaults...)
		k.Add(name)
	}
}

// Refuse fails a record that has the unknown key name, unless it gives all of defaults.
func (k *Keys) Refuse(r *edn.Record, name string, defaults ...string) {
	var missing []string
	for _, field := range defaults {
		if !r.Get(field).Given() && !k.Lenient {
			missing = append(missing, strconv.Quote(field))
		}
	}
	switch len(missing) {
	case 0:
	case 1:
		r.Failf("%.40q would be ignored, and %s is missing: give that too, so that no default decides the verdict", name, missing[0])
	default:
		r.Failf("%.40q would be ignored, and %s is missing, with %s: give those too, so that no default decides the verdict",
			name, missing[0], strings.Join(missing[1:], " and "))
	}
}
