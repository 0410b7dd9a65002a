package formats

// FeatureQueries permits an Extents of up to MaxQueryBytes and an answer that is
// Undefined, and says that a query which the target refused was sent QueryTries times.
const FeatureQueries Feature = "queries"

const (
	// MaxQueryBytes is the longest range that NBD's block status can ask about.
	MaxQueryBytes = 1<<32 - 1
	// QueryTries is how often one query must be refused to be held against a target.
	QueryTries = 3
)

// RefusesQuery reports whether an error code blames the query itself, and not the storage behind the target.
func RefusesQuery(code string) bool {
	return code == "EINVAL" || code == "EOVERFLOW" || code == "ENOTSUP" || code == "EOPNOTSUPP"
}

// mostBlocks bounds the range of one operation.
func (h *Header) mostBlocks(op Op) uint32 {
	if op == Extents && h.Has(FeatureQueries) {
		return MaxQueryBytes / 512
	}
	return maxCount
}
