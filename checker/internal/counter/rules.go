package counter

import "github.com/stampede/stampede/checker/internal/keyed"

// rule names a finding. The names are promised to scripts.
type rule string

const (
	lostWrite            rule = "lost-write"
	lostUpdate           rule = "lost-update"
	wentBackwards        rule = "went-backwards"
	failedWriteCommitted rule = "failed-write-committed"
	phantomWrite         rule = "phantom-write"

	lostInsert            rule = "lost-insert"
	duplicateInsert       rule = "duplicate-insert"
	failedInsertCommitted rule = "failed-insert-committed"
	phantomInsert         rule = "phantom-insert"
	changedInsert         rule = "changed-insert"
	staleRead             rule = "stale-read"

	rowCount      rule = "row-count"
	internalError rule = "internal-error"
)

// isLoss says whether a commit that disappears breaks the rule.
func (r rule) isLoss() bool {
	return r == lostWrite || r == lostUpdate || r == wentBackwards || r == lostInsert || r == keyed.Rule
}

// violation is the first violation of a rule, and the count of them all.
type violation struct {
	rule  rule
	count uint64
	// ids are the operations that prove it, starting with the one that the summary is about.
	ids []uint64
	// attempts are the rows that matter in any scan among them.
	attempts []uint64
}

// violations lists the broken rules in the order in which they became certain.
type violations struct {
	list    []*violation
	onFirst func()
}

// add counts violations. A rule's first violation is returned for its proof to be filled in; later ones give nil.
func (bs *violations) add(r rule, count uint64) *violation {
	for _, b := range bs.list {
		if b.rule == r {
			b.count += count
			return nil
		}
	}
	if len(bs.list) == 0 {
		bs.onFirst()
	}
	b := &violation{rule: r, count: count}
	bs.list = append(bs.list, b)
	return b
}

// accuse counts a violation that the given operations prove.
func (bs *violations) accuse(r rule, ids ...uint64) {
	if b := bs.add(r, 1); b != nil {
		b.ids = ids
	}
}
