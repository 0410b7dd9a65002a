package formats

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
)

// checkHeaderKeys goes through what package json passed over in making h from v.
// stored says that a program may have written it, with settings of its own.
func checkHeaderKeys(h *Header, v edn.Value, keys *ignored.Keys, stored bool) error {
	var header, device, settings edn.Record
	header.Reset(v)
	header.Skip(jsonKeys[Header]()...)
	keys.Check(&header, headerDefaults(h.Model)...)
	if v := header.Peek("device"); v.Given() {
		device.Reset(v)
		device.Skip(jsonKeys[Device]()...)
		keys.Check(&device, "write_cache", "used")
	}
	if v := header.Peek("settings"); v.Given() && h.RunID == "" {
		settings.Reset(v)
		// Settings are shown, so none is named as ignored.
		check := ignored.Keys{Lenient: keys.Lenient || stored}
		for name := range settings.Unread() {
			if name != "initial" && name != "isolation" {
				check.Refuse(&settings, name, settingDefaults(h.Model)...)
			}
		}
		if level := settings.Peek("isolation").Name(); edn.OneSlip(level, "serializable") {
			settings.Failf(`the isolation is %q: is that a misspelling of "serializable"?`, level)
		}
	}
	if err := cmp.Or(header.Err(), device.Err(), settings.Err()); err != nil {
		return fmt.Errorf("in the header: %w", err)
	}
	return nil
}

// headerDefaults are the keys of a header whose absence decides a verdict. An empty model may be any.
func headerDefaults(m Model) []string {
	switch {
	case m == ModelCounter || slices.Contains(keyedModels, m):
		return []string{"settings"}
	case m == ModelBlock:
		return []string{"contract", "device"}
	}
	return []string{"model"}
}

func settingDefaults(m Model) []string {
	switch m {
	case ModelBlock:
		return nil
	case ModelCounter:
		return []string{"isolation"}
	default:
		return []string{"initial"}
	}
}

func jsonKeys[T Header | Device]() (keys []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}
