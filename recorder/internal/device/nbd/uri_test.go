package nbd

import (
	"errors"
	"strings"
	"testing"

	"github.com/stampede/stampede/recorder/internal/device"
)

func TestURIs(t *testing.T) {
	for uri, want := range map[string]address{
		"nbd://host":                          {"tcp", "host:10809", ""},
		"NBD://host:1/Disk":                   {"tcp", "host:1", "Disk"},
		"nbd://[::1]//a%20b":                  {"tcp", "[::1]:10809", "/a b"},
		"nbd+unix:///?socket=/run/c++/s":      {"unix", "/run/c++/s", ""},
		"Nbd+Unix:///disk?socket=a%20b":       {"unix", "a b", "disk"},
		"nbd+unix://?socket=s":                {"unix", "s", ""},
		"nbd+unix:///?socket=%00/an/abstract": {"unix", "@/an/abstract", ""},
	} {
		if got, err := parseURI(uri); got != want || err != nil || !IsURI(uri) {
			t.Errorf("%s: got %+v and %v, want %+v", uri, got, err, want)
		}
	}
}

func TestBadURIs(t *testing.T) {
	for uri, want := range map[string]string{
		"nbds://host":                  "TLS",
		"nbds+unix:///?socket=s":       "TLS",
		"nbd://host?tls-type=psk":      "TLS",
		"nbd://user:secret@host":       "TLS",
		"nbd://user:secret@host:port":  "malformed",
		"nbd+vsock://2":                "scheme",
		"nbd:///disk":                  "no host",
		"nbd+unix:///run/s":            "one socket",
		"nbd+unix://run/s?socket=s":    "one socket",
		"nbd://host?socket=s":          `parameter "socket"`,
		"nbd+unix:///%00?socket=s":     "NUL",
		"nbd+unix:///?socket=s&mode=1": `parameter "mode"`,
	} {
		_, err := parseURI(uri)
		if !IsURI(uri) || !errors.Is(err, device.ErrUnusable) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", uri, err, want)
		}
	}
}

func TestPathsAreNotURIs(t *testing.T) {
	for _, path := range []string{"/dev/nbd0", "nbd.img", "nbd/disk", "mem"} {
		if IsURI(path) {
			t.Errorf("%s was taken for a URI", path)
		}
	}
}
