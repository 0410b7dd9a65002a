package action

import "github.com/stampede/stampede/internal/faultlog"

// Follow has the storage inject the faults of a script, and none by a random draw. It comes after Start.
func (s *Service) Follow(script faultlog.Script) error { return s.faults.Follow(script) }
