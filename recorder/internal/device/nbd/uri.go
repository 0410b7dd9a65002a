package nbd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/stampede/stampede/recorder/internal/device"
)

func unusable(reason string) error {
	return device.Unusable(errors.New("unusable NBD target: " + reason))
}

const (
	defaultPort = "10809"
	uriForms    = "write nbd://HOST[:PORT][/EXPORT] or nbd+unix:///[EXPORT]?socket=PATH"
	noTLS       = "TLS is not supported; serve the export without it, on a Unix socket or a private network"
)

var uriStart = regexp.MustCompile(`(?i)^nbds?(\+[a-z]+)?:/`)

// IsURI says whether target is meant as an NBD URI, valid or not.
func IsURI(target string) bool { return uriStart.MatchString(target) }

type address struct{ network, endpoint, export string }

// parseURI never quotes the whole URI in an error, since it may hold a password.
func parseURI(uri string) (address, error) {
	u, err := url.Parse(uri)
	if err != nil || u.Opaque != "" {
		return address{}, unusable("the URI is malformed; " + uriForms)
	}
	if strings.HasPrefix(u.Scheme, "nbds") || u.User != nil {
		return address{}, unusable(noTLS)
	}
	// In a URI, unlike a web form, a plus sign stands for itself.
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	if err != nil {
		return address{}, unusable(fmt.Sprintf("%v; %s", err, uriForms))
	}
	a := address{export: strings.TrimPrefix(u.Path, "/")}
	switch u.Scheme {
	case "nbd":
		// A default host would aim destructive writes at a server that nobody named.
		if u.Hostname() == "" {
			return address{}, unusable("the URI names no host; " + uriForms)
		}
		a.network, a.endpoint = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
	case "nbd+unix":
		if len(query["socket"]) != 1 || query.Get("socket") == "" || u.Host != "" {
			return address{}, unusable("the URI must name one socket and no host; " + uriForms)
		}
		a.network, a.endpoint = "unix", query.Get("socket")
		if abstract, found := strings.CutPrefix(a.endpoint, "\x00"); found {
			a.endpoint = "@" + abstract
		}
		query.Del("socket")
	default:
		return address{}, unusable(fmt.Sprintf("the scheme %q is not supported; %s", u.Scheme, uriForms))
	}
	for key := range query {
		if strings.HasPrefix(key, "tls-") {
			return address{}, unusable(noTLS)
		}
		return address{}, unusable(fmt.Sprintf("the URI has an unknown parameter %q; %s", key, uriForms))
	}
	if len(a.export) > maxStringBytes || strings.ContainsRune(a.export, 0) {
		return address{}, unusable("an export name holds at most 4096 bytes, and no NUL")
	}
	return a, nil
}
