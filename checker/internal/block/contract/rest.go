package contract

// agreesAtRest is the rule that reads agree while nothing can change the block.
func (b *Block) agreesAtRest(v *Volume, r *Read) *Breach {
	switch {
	case !r.atRest || r.Interrupted || v.AllowUnstable:
	case b.open > 0 || b.unsettledUntil > r.floor:
		// An unknown write may land at any time, or have reached only some replicas.
	case v.AllowUnzeroed && b.initialUntil > r.floor:
	case b.rest.Exists && !b.rest.matches(r.Saw.Run):
		if !v.Relaxed {
			return ChangedAtRest
		}
		// The first rule allows both reads, so they saw writes that raced or were cut off.
		r.Unstable = true
	case !b.rest.Exists && (len(b.writes.sources) > 1 || b.initialUntil > 0 && b.written):
		// With one candidate there is nothing to remember.
		b.rest = r.observation()
	}
	return nil
}
