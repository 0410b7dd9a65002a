package scan

import (
	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/formats"
)

const (
	// shortQueryBytes is the most that NBD obliges a server to answer about, unless it states a lower limit.
	shortQueryBytes = 32 << 20
	// maxRefused bounds the queries that are remembered as refused.
	maxRefused = 1024
)

type query struct {
	block uint64
	count uint32
	path  uint16
}

// answered takes the outcome of a query of the allocation map.
func (r *router) answered(e *formats.Event) {
	h := &r.Header
	q, lengthBytes := query{e.Block, e.Count, e.Path}, int64(e.Count)*h.Device.BlockBytes
	if e.Phase == formats.OK && lengthBytes >= min(shortQueryBytes+1, h.Device.SizeBytes/2) {
		r.surveyed.Store(true)
	}
	refused := e.Phase == formats.Fail && e.Detail != nil && formats.RefusesQuery(e.Detail.Code)
	if !refused || lengthBytes > min(shortQueryBytes, h.Settings.MaxIOBytes) || !h.Has(formats.FeatureQueries) || r.row > r.JudgedUntil {
		delete(r.refused, q)
		return
	}
	if r.refused == nil || len(r.refused) == maxRefused {
		r.refused = map[query][]uint64{}
	}
	if r.refused[q] = append(r.refused[q], e.ID); len(r.refused[q]) == formats.QueryTries {
		if r.RefusedQueries++; r.RefusedQuery == nil {
			r.RefusedQuery = r.refused[q]
		}
		delete(r.refused, q)
	}
}

// MayWaiveFirstContent reports whether the map may call a hole undefined, after which first content is not judged.
func (c *Config) MayWaiveFirstContent() bool {
	h := &c.Header
	return h.Has(formats.FeatureQueries) && h.Device.Connections > 0 && !h.Has(formats.FeatureBase) && !c.AllowUnzeroed
}

// isCertain reports whether a violation will stand, as far as the map has been seen.
func (s *shard) isCertain(v *contract.Violation) bool {
	return v.Durable.Call != 0 || v.Floor.Call != 0 && v.Breach != contract.MissedAfterCrash ||
		!s.MayWaiveFirstContent() || s.surveyed.Load() && !s.undefined.Load()
}
