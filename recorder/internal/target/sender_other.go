//go:build !linux

package target

import (
	"errors"

	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

func (*Local) openServed(*stamp.Source) (volume.Path, error) { return nil, errors.ErrUnsupported }
