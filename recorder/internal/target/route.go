package target

import (
	"github.com/stampede/stampede/internal/secret"
)

// Route says where one path to a volume leads.
type Route struct {
	// Via is the command that reaches an agent, and is empty for this process.
	Via string
	// Address is a path or a URI, as it is seen from there.
	Address string
}

// Routes pairs each host with each address. Without vias the one host is this one.
func Routes(vias, addresses []string) (routes []Route) {
	if len(vias) == 0 {
		vias = []string{""}
	}
	for _, via := range vias {
		for _, a := range addresses {
			routes = append(routes, Route{via, a})
		}
	}
	return routes
}

// String holds no password.
func (r Route) String() string {
	if r.Via == "" {
		return secret.Address(r.Address)
	}
	return secret.Address(r.Address) + " via " + secret.Program(r.Via)
}
