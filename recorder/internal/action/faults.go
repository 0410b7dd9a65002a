package action

import "github.com/stampede/stampede/internal/faultlog"

// HasFaults reports whether the run has a source of faults.
func (s *Service) HasFaults() bool { return s.faults.Len() > 0 }

// Follow has the storage inject the faults of a script, and none by a random draw. It comes after Start.
func (s *Service) Follow(script faultlog.Script) error { return s.faults.Follow(script) }
