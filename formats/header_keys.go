package formats

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
)

// checkHeaderKeys goes through what package json passed over in making h from header. line holds that, or is nil.
func checkHeaderKeys(h *Header, line, header edn.Value, keys *ignored.Keys) error {
	var objects [ignored.Settings + 1]edn.Record
	open := func(place ignored.Place, v edn.Value, known ...string) {
		if v.Given() {
			objects[place].Reset(v)
		}
		objects[place].Skip(known...)
	}
	open(ignored.Line, line, "form", "version", "header")
	open(ignored.Header, header, jsonKeys[Header]()...)
	open(ignored.Device, objects[ignored.Header].Peek("device"), jsonKeys[Device]()...)
	// A recorder's settings are its own.
	if h.RunID == "" {
		open(ignored.Settings, objects[ignored.Header].Peek("settings"), "initial", "isolation")
	}
	if level := objects[ignored.Settings].Peek("isolation").Name(); edn.OneSlip(level, "serializable") {
		return fmt.Errorf(`the header's isolation is %q: is that a misspelling of "serializable"?`, level)
	}
	return keys.CheckHeader(&objects)
}

func jsonKeys[T Header | Device]() (keys []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}
