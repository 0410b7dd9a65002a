package block

import (
	"slices"
	"testing"

	"github.com/stampede/stampede/checker/internal/block/contract"
)

// The writes among them count as unknown when a log ends, so one that is over could land twice.
func TestRequestsInFlightLeaveOutThoseThatEnded(t *testing.T) {
	b, v := contract.Block{Requests: new(contract.Requests)}, contract.NewVolume(contract.Settings{})
	var e contract.Event
	for e.ID = 0; e.ID < 3; e.ID++ {
		b.CallRead(&e)
	}
	e.ID = 1
	b.DropRead(v, &e)
	var ids []uint64
	for r := range b.Requests.All {
		ids = append(ids, r.ID)
	}
	if !slices.Equal(ids, []uint64{0, 2}) {
		t.Errorf("in flight: %v", ids)
	}
}
