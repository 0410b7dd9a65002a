package formats

import (
	"errors"
	"fmt"
	"slices"
)

// openCall is what an outcome inherits from its call.
type openCall struct {
	id, block      uint64
	count, client  uint32
	path, snapshot uint16
	op             Op
}

// pairing checks the events of one log for form, in order, and fills in each
// outcome from its call. Every Reader passes its events through one.
type pairing struct {
	header Header
	ops    uint32
	// taken holds the snapshots whose Action was called.
	taken map[uint16]bool
	// recent is indexed by ID modulo recentCalls. A call that is still open when its place is needed moves to older.
	recent []openCall
	older  map[uint64]openCall
	calls  uint64
	rows   uint64
	timeNs int64
}

const recentCalls = 1024

var modelOps = map[Model][]Op{
	ModelBlock:       {Read, Write, Zero, Discard, Flush, Crash, Recover, Action, Reopen, Extents},
	ModelCounter:     {Read, Increment, Insert, Scan, Crash, Recover, Action},
	ModelRegister:    {Read, Write},
	ModelCASRegister: {Read, Write, CAS},
	ModelKV:          {Read, Write, CAS, Append},
}

func newPairing(h Header) (*pairing, error) {
	ops, known := modelOps[h.Model]
	switch {
	case !known:
		return nil, fmt.Errorf("the header names the unknown model %.40q", h.Model)
	case !slices.Contains([]Contract{"", Linearizable, Regular, Relaxed}, h.Contract):
		return nil, fmt.Errorf("the header names the unknown contract %.40q: choose relaxed, regular or linearizable", h.Contract)
	case min(h.Device.BlockBytes, h.Device.SectorBytes, h.Device.SizeBytes, int64(h.Device.Connections), int64(h.Crashes)) < 0:
		return nil, errors.New("the header holds a negative size or count")
	}
	if err := h.checkFeatures(); err != nil {
		return nil, err
	}
	if h.Model == ModelCounter && h.Has(FeatureRegisters) {
		ops = slices.Concat(ops, modelOps[ModelCASRegister])
	}
	p := &pairing{header: h, taken: map[uint16]bool{}, older: map[uint64]openCall{}}
	for _, op := range ops {
		p.ops |= 1 << op
	}
	return p, nil
}

// addAll returns the events before the first bad one.
func (p *pairing) addAll(events []Event) ([]Event, error) {
	for i := range events {
		if err := p.add(&events[i]); err != nil {
			return events[:i], fmt.Errorf("event %d: %w", p.rows, err)
		}
	}
	return events, nil
}

func (p *pairing) add(e *Event) (err error) {
	switch {
	case e.TimeNs < p.timeNs && p.rows > 0:
		return errors.New("its time is before that of the event before it")
	case e.Flags >= Retry<<1:
		return fmt.Errorf("unknown flags %#x", uint8(e.Flags))
	case e.Flags&Retry != 0 && (e.Phase != Call || e.Op != Read):
		return errors.New("only the call of a read can be a retry")
	}
	switch e.Phase {
	case Call:
		err = p.call(e)
	case OK, Fail, Unknown:
		err = p.outcome(e)
	case Note:
		e.ID, err = 0, p.checkPath(e)
	default:
		err = fmt.Errorf("unknown phase %d", e.Phase)
	}
	if err == nil && (e.Phase == OK && (e.Op == Read || e.Op == Extents) || len(e.Seen) > 0) {
		err = p.checkSeen(e)
	}
	if err == nil {
		p.rows++
		p.timeNs = e.TimeNs
	}
	return err
}

func (p *pairing) call(e *Event) error {
	ranged := p.header.Model == ModelBlock && hasRange(e.Op)
	switch {
	case e.ID != p.calls:
		return fmt.Errorf("the call is numbered %d where %d is due", e.ID, p.calls)
	case p.ops>>e.Op&1 == 0:
		return fmt.Errorf("the %s model has no operation of this kind (%d)", p.header.Model, e.Op)
	case ranged && (e.Count == 0 || e.Count > maxCount && e.Count > p.header.mostBlocks(e.Op) || e.Block > maxBlock-uint64(e.Count)):
		return fmt.Errorf("a range holds 1 to %d blocks and ends by block 2^63, not %d from block %d", p.header.mostBlocks(e.Op), e.Count, e.Block)
	case !ranged && e.Count != 0:
		return errors.New("this operation has no range, so its count must be 0")
	}
	if e.Op > Flush || e.Path != 0 || e.Snapshot != 0 {
		if err := p.checkAnnounced(e); err != nil {
			return err
		}
	}
	if len(p.recent) < recentCalls {
		p.recent = append(p.recent, openCall{})
	}
	place := &p.recent[e.ID%recentCalls]
	if place.op != 0 {
		if len(p.older) >= maxOpen {
			return fmt.Errorf("over the limit of %d calls without an outcome", maxOpen)
		}
		p.older[place.id] = *place
	}
	place.id, place.block, place.count, place.client, place.op = e.ID, e.Block, e.Count, e.Client, e.Op
	place.path, place.snapshot = e.Path, e.Snapshot
	p.calls++
	return nil
}

func (p *pairing) outcome(e *Event) error {
	var call *openCall
	if e.ID < p.calls {
		call = &p.recent[e.ID%recentCalls]
	}
	if call == nil || call.op == 0 || call.id != e.ID {
		old, open := p.older[e.ID]
		if !open {
			return fmt.Errorf("an outcome for operation %d, which is not waiting for one", e.ID)
		}
		delete(p.older, e.ID)
		call = &old
	}
	e.Op, e.Client, e.Block, e.Count = call.op, call.client, call.block, call.count
	e.Path, e.Snapshot = call.path, call.snapshot
	call.op = 0
	return nil
}

func (p *pairing) checkSeen(e *Event) error {
	switch {
	case len(e.Seen) > maxRuns:
		return fmt.Errorf("over the limit of %d runs seen", maxRuns)
	case e.Phase == OK && e.Op == Read && p.header.Model == ModelBlock:
		return p.checkRuns(e.Seen, e.Count)
	case e.Phase == OK && e.Op == Extents:
		return p.checkExtents(e.Seen, e.Count)
	case len(e.Seen) > 0 && (e.Phase != OK || e.Op != Scan):
		return errors.New("only a successful block read, extents query or scan can have seen anything")
	}
	return nil
}

func (p *pairing) checkRuns(runs []Run, count uint32) error {
	var total uint64
	for len(runs) > 0 {
		head, parts, rest := SplitRun(runs)
		switch {
		case head.Count == 0 || head.Content > Base:
			return errors.New("a run is empty or of an unknown kind")
		case head.Content == Base && (head.Value > 1 && !p.header.Anonymous(head.Value) || head.Other != 0):
			return errors.New("a run of base blocks has the value 0 for zeros, or else 1")
		case head.Content == Base && !p.header.Has(FeatureBase):
			return unannounced("a run of base blocks", FeatureBase)
		case head.Content != Mixed && len(parts) > 0:
			return errors.New("only a mixed block has parts")
		case head.Content == Mixed && (head.Count != 1 || len(parts) > maxParts || !slices.ContainsFunc(parts, func(r Run) bool { return r != parts[0] })):
			return fmt.Errorf("a mixed run is one block of 2 to %d parts, not all the same", maxParts)
		}
		for _, part := range parts {
			if part.Content >= Mixed {
				return errors.New("a part is mixed or of an unknown kind")
			}
		}
		total += uint64(head.Count)
		runs = rest
	}
	if total != uint64(count) {
		return fmt.Errorf("the read is of %d blocks, but says what it saw in %d", count, total)
	}
	return nil
}

func (p *pairing) checkExtents(runs []Run, count uint32) error {
	var total uint64
	for _, run := range runs {
		switch {
		case run.Count == 0 || run.Value != 0 || run.Other != 0 || run.Content != Stamped && run.Content != Base && run.Content != Unstated && run.Content != Undefined:
			return errors.New("an extent holds at least one block, and is zeros, unstated or undefined")
		case run.Content == Undefined && !p.header.Has(FeatureQueries):
			return unannounced("an undefined extent", FeatureQueries)
		case run.Content == Base && !p.header.Has(FeatureBase):
			return unannounced("a run of base blocks", FeatureBase)
		}
		total += uint64(run.Count)
	}
	if total != uint64(count) {
		return fmt.Errorf("the query is of %d blocks, but its extents hold %d", count, total)
	}
	return nil
}

// hasRange reports whether op is of some blocks, in a block log.
func hasRange(op Op) bool { return op <= Discard || op == Extents }

// SplitRun takes the first Run from a block read's Seen, with its parts if it is Mixed.
func SplitRun(seen []Run) (head Run, parts, rest []Run) {
	n := 1
	for n < len(seen) && seen[n].Count == 0 {
		n++
	}
	return seen[0], seen[1:n], seen[n:]
}
