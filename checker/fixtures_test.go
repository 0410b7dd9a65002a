package checker_test

import (
	"testing"

	"github.com/stampede/stampede/checker/checkertest"
)

// The go command passes over folders named testdata, so their test lives here.
func TestKeptLogs(t *testing.T) { checkertest.Dir(t, "../testdata") }
