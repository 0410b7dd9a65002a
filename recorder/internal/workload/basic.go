package workload

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// Basic reads and writes single blocks at random, half and half, and ends with a read of every block.
func Basic(e *drive.Engine, s Schedule) error {
	return s.run(e, &basic{engine: e, seed: s.Seed, crashes: len(s.interruptions()) > 0})
}

// With crashes, one write in promiseEvery is made durable by a flush, and another by FUA.
const promiseEvery = 8

type basic struct {
	engine  *drive.Engine
	seed    uint64
	crashes bool
	sent    atomic.Uint64
}

func (b *basic) play(s *segment) error {
	var ending atomic.Bool
	return b.engine.Each(func(worker int) {
		for more := true; more; {
			switch {
			case s.take():
				more = b.send(worker)
			case s.aim == noCrash:
				return
			case ending.CompareAndSwap(false, true):
				b.crash(worker, s)
				return
			default:
				more = b.send(worker)
			}
		}
	})
}

// next returns the next operation, which depends only on the seed and its
// number. Of each two, one is a read and one a write.
func (b *basic) next() (op drive.Op, dice uint64) {
	n := b.sent.Add(1) - 1
	var random rand.PCG
	random.Seed(b.seed, n/2)
	dice = random.Uint64()
	if n%2 == 1 {
		random.Uint64()
	}
	all := b.engine.Range()
	op = drive.Op{Kind: formats.Read, Span: drive.Span{Block: all.Block + int64(random.Uint64()%uint64(all.Count)), Count: 1}}
	if (dice^n)%2 == 0 {
		op.Kind = formats.Write
	}
	return op, dice / 2
}

func (b *basic) send(worker int) bool {
	op, dice := b.next()
	if b.crashes && op.Kind == formats.Write {
		switch dice % promiseEvery {
		case 0:
			op.Flags = b.engine.OfferedFlags(op.Kind, formats.FUA)
		case 1:
			if b.engine.Info().Flush {
				return b.engine.Do(worker, op) && b.engine.Do(worker, drive.Op{Kind: formats.Flush})
			}
		}
	}
	return b.engine.Do(worker, op)
}

func (b *basic) crash(worker int, s *segment) {
	a := s.aim
	op, _ := b.next()
	op.Kind = formats.Write
	if a.fua() {
		op.Flags = b.engine.OfferedFlags(op.Kind, formats.FUA)
	}
	if a != afterAnything && op.Flags == 0 && b.engine.Info().Flush {
		b.engine.Do(worker, op)
		op = drive.Op{Kind: formats.Flush}
	}
	op.Then = s.action
	b.engine.Do(worker, op)
}

func (b *basic) readAtStake() error { return b.sweep() }

func (b *basic) sweep() error {
	all := b.engine.Range()
	return readAll(b.engine, all.Count, func(i int64) drive.Span { return drive.Span{Block: all.Block + i, Count: 1} })
}
