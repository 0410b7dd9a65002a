package ignored

import (
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

// Place is an object of a header.
type Place uint8

// The places. Line is the object that holds the header in JSON Lines.
const (
	Line Place = iota
	Header
	Device
	Settings
)

// setting is a key of a header that can change a verdict.
type setting struct {
	name  string
	place Place
	// unique says that the name can mean nothing else, wherever it stands.
	unique  bool
	others  string
	example string
}

var settings = []setting{
	{"model", Header, false, "", `"model":"register"`},
	{"contract", Header, true, "consistency", `"contract":"regular"`},
	{"snapshot_holds", Header, true, "", `"snapshot_holds":"acknowledged"`},
	{"device", Header, false, "", `"device":{"used":true}`},
	{"settings", Header, false, "", `"settings":{"initial":"5"}`},
	{"write_cache", Device, true, "writeback volatilecache", `"device":{"write_cache":true}`},
	{"used", Device, true, "dirty fresh", `"device":{"used":true}`},
	{"block_bytes", Device, true, "blocksize", `"device":{"block_bytes":4096}`},
	{"sector_bytes", Device, true, "sectorsize", `"device":{"sector_bytes":512}`},
	{"initial", Settings, true, "default", `"settings":{"initial":"5"}`},
	{"isolation", Settings, true, "", `"settings":{"isolation":"serializable"}`},
}

// CheckHeader takes the objects of a header, by Place, once their known keys have been read. It
// returns an error if a key that is left over looks like a missing setting, mistyped or misplaced.
func (k *Keys) CheckHeader(objects *[Settings + 1]edn.Record) error {
	for place := range objects {
		r := &objects[place]
		for name := range r.Unread() {
			for _, s := range settings {
				if s.meantBy(squash(name), Place(place)) && objects[s.place].Peek(s.name) == nil {
					r.Failf(`the header's %.40q would be ignored: if it means %q, write it as in {"header":{%s}}; if not, give both`, name, s.name, s.example)
				}
			}
			// Settings are free text for people.
			if Place(place) != Settings {
				k.Add(name)
			}
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	return nil
}

func (s setting) meantBy(typed string, place Place) bool {
	const leastPart = 4
	name := squash(s.name)
	if place != s.place {
		return typed == name && (s.unique || place == Line)
	}
	return edn.OneSlip(typed, name) || slices.Contains(strings.Fields(s.others), typed) || typed == name ||
		s.unique && (strings.Contains(typed, name) || len(typed) >= leastPart && strings.Contains(name, typed))
}
