package drive

import "github.com/stampede/stampede/internal/faultlog"

// Follow has the storage inject the faults of a script from now on.
func (e *Engine) Follow(script faultlog.Script) error { return e.config.Service.Follow(script) }
