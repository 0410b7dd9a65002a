package stamp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/stampede/stampede/formats"
)

func dataOf(s *Source, of formats.Stamp, lengthBytes int, offsetBytes int64) []byte {
	p := make([]byte, lengthBytes)
	s.Fill(p, uint64(of), offsetBytes)
	return p
}

func anyNamed(s *Source, random *rand.Rand) formats.Stamp {
	repeats := uint8(random.IntN(formats.MaxRepeats + 1))
	return []formats.Stamp{
		formats.Stamp(s.Next()), formats.Compressible.Stamp(repeats, s.Next()),
		formats.ShortCopy.Stamp(repeats, random.Uint64N(formats.Copies)), formats.LongCopy.Stamp(repeats, random.Uint64N(formats.Copies)),
	}[random.IntN(4)]
}

func anyAnonymous(random *rand.Rand) formats.Stamp {
	if random.IntN(2) == 0 {
		return formats.Fill.Stamp(uint8(random.IntN(2)), 1+random.Uint64N(1<<32-1))
	}
	mark := uint8(1 + random.IntN(255))
	return formats.Sparse.Stamp(mark, random.Uint64N(formats.Sparse.Stamp(mark, 0).PeriodBytes()))
}

func TestEveryPatternReadsBackAsItsStamp(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 3)), NewSource(testRun)
	for i := range 2000 {
		of, blockBytes := anyNamed(s, random), 512<<random.IntN(5)
		if i%2 == 0 {
			of = anyAnonymous(random)
		}
		// The range takes in the byte of sparse data.
		block := 1<<30/uint64(blockBytes) + of.Number()%(1<<20)/uint64(blockBytes) - random.Uint64N(4)
		offsetBytes := int64(block) * int64(blockBytes)
		for _, run := range s.NewExaminer(blockBytes).Examine(dataOf(s, of, 4*blockBytes, offsetBytes), offsetBytes) {
			for range run.Count {
				if want, _ := of.In(block, int64(blockBytes)); run.Content != formats.Stamped || run.Value != uint64(want) {
					t.Fatalf("block %d of %d bytes, written with %#x, reads as %+v", block, blockBytes, of, run)
				}
				block++
			}
		}
	}
}

func TestCompressibleDataHasEveryRatio(t *testing.T) {
	s := NewSource(testRun)
	var sizes []int
	for repeats := uint8(4); repeats <= formats.MaxRepeats; repeats += 4 {
		sizes = append(sizes, len(s2.EncodeBest(nil, dataOf(s, formats.Compressible.Stamp(repeats, s.Next()), 4096, testOffset))))
	}
	if slices.Reverse(sizes); !slices.IsSorted(sizes) || sizes[0] > 4096/14 || sizes[len(sizes)-1] < 4096*9/10 {
		t.Errorf("4096 bytes compress to %v", sizes)
	}
}

func TestACopyIsTheSameAtEachPeriodAndMisplacedInBetween(t *testing.T) {
	s := NewSource(testRun)
	for _, of := range []formats.Stamp{formats.ShortCopy.Stamp(0, 7), formats.LongCopy.Stamp(30, 7)} {
		data, far := dataOf(s, of, 1024, 0), int64(of.PeriodBytes())*12345
		if !bytes.Equal(data, dataOf(s, of, 1024, far)) {
			t.Errorf("%#x differs from place to place", of)
		}
		back := int64(-512)
		want := []formats.Run{{Content: formats.Misplaced, Value: uint64(of), Other: uint64(back), Count: 2}}
		if got := s.NewExaminer(512).Examine(data, far+512); !slices.Equal(got, want) {
			t.Errorf("%#x, one sector on: %+v", of, got)
		}
		if got := NewSource(testRun+1).NewExaminer(512).Examine(data, 0); got[0].Content != formats.OtherRun {
			t.Errorf("%#x, in the next run: %+v", of, got)
		}
	}
}

func TestATearBetweenPatternsNamesNothingElse(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 4)), NewSource(testRun)
	examiner := s.NewExaminer(512)
	for range 20_000 {
		sides, at, offsetBytes := []formats.Stamp{anyNamed(s, random), anyNamed(s, random)}, 1+random.IntN(511), random.Int64N(1<<20)*512
		block := slices.Concat(dataOf(s, sides[0], 512, offsetBytes)[:at], dataOf(s, sides[1], 512, offsetBytes)[at:])
		_, parts, _ := formats.SplitRun(examiner.Examine(block, offsetBytes))
		unnamed := slices.Clone(sides)
		for _, part := range parts {
			if part.Content == formats.Stamped && slices.Contains(sides, formats.Stamp(part.Value)) {
				unnamed = slices.DeleteFunc(unnamed, func(of formats.Stamp) bool { return uint64(of) == part.Value })
			} else if part.Content != formats.Garbage || part.Other == 0 || len(unnamed) != 1 {
				t.Fatalf("%#x torn at %d: %+v", sides, at, parts)
			}
		}
		if least := nameBytes + wordBytes; at >= least && 512-at >= least && len(unnamed) > 0 {
			t.Fatalf("%#x torn at %d: only %+v is named", sides, at, parts)
		}
	}
}

func TestNoPatternHidesAFlippedBit(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 5)), NewSource(testRun)
	examiner := s.NewExaminer(512)
	for range 5000 {
		of := []formats.Stamp{anyNamed(s, random), anyAnonymous(random)}[random.IntN(2)]
		offsetBytes := int64(of.Number()) % (1 << 20) / 512 * 512
		block := dataOf(s, of, 512, offsetBytes)
		block[random.IntN(512)] ^= 1 << random.IntN(8)
		if got := examiner.Examine(block, offsetBytes)[0]; got.Content == formats.Stamped && got.Value == uint64(of) {
			t.Fatalf("%#x with a flipped bit passes for itself", of)
		}
	}
}
