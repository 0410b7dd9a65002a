package hunt

import (
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker"
)

const (
	// candidates are drawn for each run, and the best is made.
	candidates = 40
	// A part is left out of one run in leaveOutOneIn, since a shallow bug hides all that lie behind it.
	leaveOutOneIn = 4
	// One run in longOneIn has the default length.
	longOneIn = 8
	// knownWeight is what a run is worth that will fail in a known way. It is not 0, since another bug may show first.
	knownWeight = 0.02
	// threatenedWeight is for one that only may.
	threatenedWeight = 0.15
)

// choose prefers pairs of values that have been tried least, and steers around what fails in a known way.
func (s *space) choose(random *rand.Rand, bugs []*Bug) trial {
	// The plan as its author would run it comes first.
	plain := s.tried.Runs+s.jobs == 1 && s.shard <= 1
	var best trial
	bestScore := -1.0
	for range candidates {
		c := Choices{Variables: map[string]string{}, Seed: 1 + random.Uint64N(1e9), Short: random.IntN(longOneIn) > 0}
		for _, v := range s.variables {
			if c.Variables[v.name] = v.labels[0]; !plain {
				c.Variables[v.name] = v.labels[random.IntN(len(v.labels))]
			}
		}
		// Chance has a say, or the same few runs would always win.
		score := s.novelty(c) * (1 + random.Float64())
		if score <= bestScore {
			continue
		}
		t, _ := s.trial(c) // A run reports its own error.
		if plain {
			return t
		}
		c.LeftOut = slices.DeleteFunc(t.Parts, func(string) bool { return random.IntN(leaveOutOneIn) > 0 })
		t, _ = s.trial(c)
		if score *= s.worth(t, bugs); score > bestScore {
			best, bestScore = t, score
		}
	}
	return best
}

// novelty is highest for pairs that were never tried, and falls with those that tend to end without a verdict.
func (s *space) novelty(c Choices) float64 {
	novelty, failing := 0.0, 0.0
	keys := pairsOf(c)
	for _, key := range keys {
		seen := s.tried.Pairs[key]
		novelty += 1 / float64((1+seen.Runs)*(1+seen.Runs))
		failing = max(failing, float64(seen.Undecided)/float64(seen.Runs+2))
	}
	// Shards begin at different ends.
	if s.shards > 0 && int(crc32.ChecksumIEEE([]byte(strings.Join(keys, ""))))%s.shards == s.shard-1 {
		novelty *= 2
	}
	return novelty * (1 - failing)
}

// worth is 1 for a run that is valid, and that no known bug will end.
func (s *space) worth(t trial, bugs []*Bug) float64 {
	if _, err := t.run.Resolve(s.use); err != nil {
		return 0
	}
	worth := 1.0
	for _, bug := range bugs {
		switch {
		case bug.Plan != s.plan.Name:
		case bug.triggeredBy(t.Choices):
			worth *= knownWeight
		case bug.threatens(t.Choices):
			worth *= threatenedWeight
		}
	}
	return worth
}

// pairsOf names each value, and each pair of them.
func pairsOf(c Choices) (keys []string) {
	names := slices.Sorted(maps.Keys(c.Variables))
	for i, a := range names {
		keys = append(keys, a+"="+c.Variables[a])
		for _, b := range names[:i] {
			keys = append(keys, b+"="+c.Variables[b]+" "+a+"="+c.Variables[a])
		}
	}
	if len(keys) == 0 {
		return []string{""}
	}
	return keys
}

func (s *space) count(t trial, verdict checker.Verdict) {
	tried, undecided := s.tried, 0
	s.runs++
	tried.Runs++
	switch verdict {
	case checker.Pass:
		tried.Passes++
	case checker.Violation:
		tried.Violations++
	default:
		undecided = 1
	}
	for _, key := range pairsOf(t.Choices) {
		tried.Pairs[key] = tried.Pairs[key].plus(PairCount{Runs: 1, Undecided: undecided})
	}
	// A run without a verdict has tried nothing.
	for name, label := range t.Variables {
		tried.addValue(name, label, 1-undecided)
	}
	for _, part := range t.Parts {
		tried.Parts[part] += 1 - undecided
	}
	for _, part := range t.LeftOut {
		tried.Parts[part] += 0
	}
}
