package keyed

import (
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// windowMoves is the least worth a search of their own. Porcupine's memory is quadratic in a window's length.
const windowMoves = 128

// progress is a key's search, which goes window by window and can be taken up again.
type progress struct {
	words vocabulary
	// moves are those of the windows to come, and held is the value before them.
	moves   []move
	held    value
	started bool
	// frontier is the latest call that any order has reached.
	frontier int64
	// minMoves replaces windowMoves unless it is 0.
	minMoves int
}

func (p *progress) resume(k *key, b *search.Budget) search.Outcome {
	if !p.started {
		if b.Expired() {
			return search.OutOfTime
		}
		p.start(k)
	}
	for len(p.moves) > 0 {
		n, after := p.nextWindow()
		initial := state{held: p.held}
		if !k.appends {
			initial.debt = markDebts(p.moves[:n], p.held)
		}
		if outcome := b.Check(p.words.model(initial, &p.frontier), searchable(p.moves[:n])); outcome != search.Legal {
			return outcome
		}
		p.moves, p.held = p.moves[n:], after
	}
	p.moves, p.words = nil, nil
	return search.Legal
}

// use is what a key's operations did with one word.
type use struct {
	writers int
	// seenBy is the first return of an operation that certainly found it, and mattersUntil the last of any that may have.
	seenBy, mattersUntil int64
}

func (p *progress) start(k *key) {
	if p.started = true; p.minMoves == 0 {
		p.minMoves = windowMoves
	}
	uses := map[string]*use{}
	for _, o := range k.ops {
		if text, observes := o.observed(); observes {
			word := k.content(text)
			if uses[word] == nil {
				uses[word], p.words = &use{seenBy: never}, append(p.words, word)
			}
			u := uses[word]
			u.seenBy, u.mattersUntil = min(u.seenBy, o.end()), max(u.mattersUntil, o.end())
		}
	}
	slices.Sort(p.words)
	written := func(text string) {
		if u := uses[k.content(text)]; u != nil {
			u.writers++
		}
	}
	written(k.initial)
	for _, o := range k.ops {
		if o.mutates() {
			written(o.data)
		}
	}
	p.held, p.moves = p.words.find(k.content(k.initial), k.appends), make([]move, 0, len(k.ops))
	for _, o := range k.ops {
		if !o.ok() && !o.mutates() {
			continue
		}
		m := p.move(k, o)
		if m.optional && !k.appends {
			switch u := uses[k.content(o.data)]; {
			case u == nil || u.mattersUntil < o.call:
				continue
			case u.writers == 1 && o.call < u.seenBy && u.seenBy != never:
				m.optional, m.until = false, u.seenBy
			default:
				m.until = u.mattersUntil
			}
		}
		p.moves = append(p.moves, m)
	}
}

func (p *progress) move(k *key, o *operation) move {
	m := move{kind: o.kind, call: o.call, until: o.end(), optional: !o.ok()}
	if o.kind == formats.Append {
		m.tail = k.content(o.data)
		return m
	}
	m.data = p.words.find(k.content(o.data), k.appends)
	if text, observes := o.observed(); observes {
		m.expect = p.words.find(k.content(text), k.appends)
	}
	return m
}

// nextWindow ends where nothing is in flight and every order leaves the same
// value: that of a read or write which began after all other changes were over.
func (p *progress) nextWindow() (n int, after value) {
	busyUntil, changingUntil, settled := int64(-1), int64(-1), false
	for i := range p.moves {
		m := &p.moves[i]
		if settled && i >= p.minMoves && m.call > busyUntil {
			return i, after
		}
		if alone := m.call > changingUntil && !m.optional && m.kind != formats.Append; alone {
			settled, after = true, m.data
		} else if m.kind != formats.Read {
			settled = false
		}
		if busyUntil = max(busyUntil, m.until); m.kind != formats.Read {
			changingUntil = max(changingUntil, m.until)
		}
	}
	return len(p.moves), after
}

// searchable returns a window for porcupine, with its closing move.
func searchable(window []move) []porcupine.Operation {
	markTwins(window)
	var last int64
	for i := range window {
		if last = max(last, window[i].call); !window[i].optional {
			last = max(last, window[i].until)
		}
	}
	ops := make([]porcupine.Operation, len(window), len(window)+1)
	for i := range window {
		m := &window[i]
		if ops[i] = (porcupine.Operation{Input: m, Call: m.call, Return: m.until}); m.optional {
			ops[i].Return = last + 2
		}
	}
	return append(ops, porcupine.Operation{Input: &move{}, Call: last + 1, Return: last + 1})
}
