package block

import (
	"context"
	"fmt"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// refusedQuery gives the finding of a target that will not say what its map holds. A server may
// pass on any trouble of its storage as a refusal, so there is none if reads or writes failed too.
func (d *decider) refusedQuery(ctx context.Context) ([]result.Finding, error) {
	if len(d.RefusedQuery) == 0 || d.Of(formats.Read).Refused+d.Of(formats.Write).Refused > 0 {
		return nil, nil
	}
	known, err := operation.Fetch(ctx, d.job.Reopen, d.RefusedQuery)
	if err != nil {
		return nil, err
	}
	var tries []*operation.Op
	for _, id := range d.RefusedQuery {
		tries = append(tries, known[id])
	}
	call := tries[0].Call
	return []result.Finding{{
		Rule: string(contract.MapRefused), Count: uint64(d.RefusedQueries), Blocks: []uint64{call.Block}, Witness: operation.Plain(operation.InCallOrder(tries...)),
		Summary: fmt.Sprintf("a valid query of the allocation map about %s was refused with %s, %d times over, though no read or write failed",
			describe.Blocks(call.Block, uint64(call.Count)), describe.Value(tries[0].Outcome.Detail.Code), len(tries)),
		Notes: []string{"a backup or a copy that asks this cannot go on. Over NBD, a third of all queries have NBD_CMD_FLAG_REQ_ONE; --skip extents leaves the map out"},
	}}, nil
}
