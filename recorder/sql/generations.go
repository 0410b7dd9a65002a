package sql

import "sync"

const (
	// generationAttempts is the number of inserts that read one another's rows.
	generationAttempts = 256
	// maxGenerations bounds those in the table: inserts wait while it holds as many.
	maxGenerations = 4
)

// generations bounds the table of inserted rows. Attempts fill one generation
// after another, and an old one is scanned and then deleted.
//
// Its rows may go only when none of its inserts is in flight, or one of those
// would find the generation empty and repeat a number. And once a DELETE has
// been sent it is never scanned again, since that may have committed, whatever
// the reply.
type generations struct {
	mu       sync.Mutex
	attempts int64
	inFlight [maxGenerations]int
	// oldest is the first generation not known to be deleted.
	oldest            int64
	scanned, sweeping bool
}

// open numbers an attempt, unless the table is full. The caller must call finish.
func (g *generations) open() (generation, attempt int64, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	generation = g.attempts / generationAttempts
	if generation >= g.oldest+maxGenerations {
		return 0, 0, false
	}
	g.attempts++
	g.inFlight[generation%maxGenerations]++
	return generation, g.attempts, true
}

func (g *generations) finish(generation int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight[generation%maxGenerations]--
}

// sweep scans and removes the oldest generation, if it is due and nobody else
// is at it. It is due when the next one is full too, so that a crash always
// finds the newest rows still to be scanned.
func (g *generations) sweep(scan, remove func(generation int64) bool) {
	g.mu.Lock()
	oldest, scanned := g.oldest, g.scanned
	due := !g.sweeping && g.attempts >= (oldest+2)*generationAttempts && g.inFlight[oldest%maxGenerations] == 0
	g.sweeping = g.sweeping || due
	g.mu.Unlock()
	if !due {
		return
	}
	if scanned = scanned || scan(oldest); scanned && remove(oldest) {
		oldest, scanned = oldest+1, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.oldest, g.scanned, g.sweeping = oldest, scanned, false
}

// unscanned lists the generations for the final scans.
func (g *generations) unscanned() []int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	var list []int64
	for generation := g.oldest; generation*generationAttempts < g.attempts; generation++ {
		if generation > g.oldest || !g.scanned {
			list = append(list, generation)
		}
	}
	return list
}
