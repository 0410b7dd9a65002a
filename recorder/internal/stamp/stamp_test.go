package stamp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/stampede/stampede/formats"
)

const (
	testRun    = 0x1234_5678_9abc_def1
	testOffset = 5<<30 + 4096
)

func written(s *Source, lengthBytes int, offsetBytes int64) ([]byte, uint64) {
	p := make([]byte, lengthBytes)
	stamp := s.Next()
	s.Fill(p, stamp, offsetBytes)
	return p, stamp
}

func noise(seed byte, lengthBytes int) []byte {
	p := make([]byte, lengthBytes)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p) // it never fails
	return p
}

func TestExamineNamesEachBlock(t *testing.T) {
	s := NewSource(testRun)
	first, a := written(s, 1024, testOffset)
	second, b := written(s, 512, testOffset+1024)
	elsewhere, c := written(s, 1024, testOffset+2560-1<<32)
	poison := make([]byte, 512)
	s.Poison(poison)
	read := slices.Concat(first, second, make([]byte, 1024), elsewhere, poison)

	distance := int64(-1 << 32)
	want := []formats.Run{
		{Value: a, Count: 2}, {Value: b, Count: 1}, {Count: 2},
		{Content: formats.Misplaced, Value: c, Other: uint64(distance), Count: 2},
		{Content: formats.Untouched, Count: 1},
	}
	if got := s.NewExaminer(512).Examine(read, testOffset); !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestForeignDataIsKnownByItsHash(t *testing.T) {
	s := NewSource(testRun)
	written(s, 512, testOffset)
	// The earlier run had the same seed, and so the same stamp at the same address.
	earlier, _ := written(NewSource(testRun+1), 512, testOffset)
	counter := make([]byte, 512)
	counter[0], counter[100] = 77, 1
	for content, blocks := range map[formats.Content][][]byte{formats.OtherRun: {earlier}, formats.Garbage: {noise(1, 512), counter}} {
		for _, block := range blocks {
			before := s.NewExaminer(512).Examine(block, testOffset)[0]
			for range 100 {
				written(s, 512, testOffset+512)
			}
			again := s.NewExaminer(512).Examine(block, testOffset)[0]
			block[300]++
			changed := s.NewExaminer(512).Examine(block, testOffset)[0]
			if before.Content != content || again != before || changed == before {
				t.Errorf("want content %d with a hash that follows the bytes: %+v, again %+v, changed %+v", content, before, again, changed)
			}
		}
	}
}

func TestDataMovedByAFewBytesIsMisplaced(t *testing.T) {
	s := NewSource(testRun)
	data, stamp := written(s, 2048, testOffset)
	for _, shift := range []int{1, 8, 100, 511} {
		want := []formats.Run{{Content: formats.Misplaced, Value: stamp, Other: uint64(shift), Count: 2}}
		if got := s.NewExaminer(512).Examine(data[shift:][:1024], testOffset); !slices.Equal(got, want) {
			t.Errorf("moved by %d bytes: got %+v", shift, got)
		}
	}
}

// origin is one thing that a torn block may be made of.
type origin struct {
	data []byte
	// part is how it must be named. Unknown data is Garbage or OtherRun.
	part formats.Run
}

// firstBlock takes anonymous data for what it is where no write has it.
func firstBlock(runs []formats.Run) (head formats.Run, parts []formats.Run) {
	head, parts, _ = formats.SplitRun(runs)
	if s := formats.Stamp(head.Value); head.Content == formats.Stamped && s.Anonymous() {
		head = s.Unnamed(head.Count)
	}
	return head, parts
}

func partsOf(runs []formats.Run) []formats.Run {
	head, parts := firstBlock(runs)
	if head.Content != formats.Mixed {
		parts = []formats.Run{head}
	}
	parts = slices.Clone(parts)
	for i, part := range parts {
		if parts[i].Count = 0; part.Content == formats.OtherRun || part.Content == formats.Garbage {
			parts[i] = formats.Run{Content: formats.Garbage}
		}
	}
	return parts
}

// nameBytes always hold a whole word of a body.
const nameBytes = headBytes + 2*wordBytes - 1

// onlyOf reports whether parts name nothing but part, and show that there is more.
func onlyOf(parts []formats.Run, part formats.Run) bool {
	unknown := formats.Run{Content: formats.Garbage}
	return slices.Contains(parts, unknown) && !slices.ContainsFunc(parts, func(r formats.Run) bool { return r != unknown && r != part })
}

// A correct device may tear a racing read at any byte. To name anything but
// the two sides would be a false alarm.
func TestATearAtAnyByteNamesOnlyItsTwoSides(t *testing.T) {
	unknown := formats.Run{Content: formats.Garbage}
	for _, blockBytes := range []int{512, 1024} {
		for name, before := range map[string]func(*Source) origin{
			"an older write": func(s *Source) origin {
				data, stamp := written(s, blockBytes, testOffset)
				return origin{data, formats.Run{Value: stamp}}
			},
			"zeros":       func(*Source) origin { return origin{make([]byte, blockBytes), formats.Run{}} },
			"old content": func(*Source) origin { return origin{noise(2, blockBytes), unknown} },
			"an earlier run": func(*Source) origin {
				data, _ := written(NewSource(testRun+1), blockBytes, testOffset)
				return origin{data, unknown}
			},
		} {
			s := NewSource(testRun)
			for range 300 {
				written(s, 512, 0)
			}
			old := before(s)
			data, stamp := written(s, blockBytes, testOffset)
			write := origin{data, formats.Run{Value: stamp}}
			examiner := s.NewExaminer(blockBytes)
			for at := 1; at < blockBytes; at++ {
				for writeBytes, block := range map[int][]byte{
					at:              slices.Concat(write.data[:at], old.data[at:]),
					blockBytes - at: slices.Concat(old.data[:at], write.data[at:]),
				} {
					parts := partsOf(examiner.Examine(block, testOffset))
					switch {
					case len(parts) == 2 && slices.Contains(parts, write.part) && slices.Contains(parts, old.part):
					case bytes.Equal(block, write.data) || bytes.Equal(block, old.data):
					case writeBytes < nameBytes && onlyOf(parts, old.part), blockBytes-writeBytes < nameBytes && onlyOf(parts, write.part):
					default:
						t.Errorf("%d of %d bytes written over %s, torn at %d: %+v", writeBytes, blockBytes, name, at, parts)
					}
				}
			}
		}
	}
}

// Several copies may be under way at once, and each may stop at any byte. What
// is left of one can be too short to name, but must never pass for corruption.
func TestATearBetweenManyWritesLeavesOnlyStrayBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := NewSource(testRun)
	examiner := s.NewExaminer(512)
	withStrays := 0
	for range 20_000 {
		offsetBytes := random.Int64N(3) * 512
		block, owners := make([]byte, 512), make([]uint64, 512)
		for range 2 + random.IntN(4) {
			data, stamp := written(s, 512, offsetBytes)
			if random.IntN(5) == 0 {
				data, stamp = make([]byte, 512), 0
			}
			from := random.IntN(512) * random.IntN(2)
			for i, end := from, from+random.IntN(513-from); i < end; i++ {
				block[i], owners[i] = data[i], stamp
			}
		}
		head, parts := firstBlock(examiner.Examine(block, offsetBytes))
		if head.Content != formats.Mixed {
			parts = []formats.Run{head}
		}
		named := map[uint64]bool{0: head.Content == formats.Garbage}
		for _, part := range parts {
			if part.Content == formats.Stamped && slices.Contains(owners, part.Value) {
				named[part.Value] = true
			} else if withStrays++; part.Content != formats.Garbage || part.Other == 0 {
				t.Fatalf("%+v is no part of a block made of %v", part, slices.Compact(owners))
			}
		}
		unnamedBytes := len(slices.DeleteFunc(owners, func(stamp uint64) bool { return named[stamp] }))
		if last := parts[len(parts)-1]; last.Other > uint64(unnamedBytes) {
			t.Fatalf("%+v has more stray bytes than the %d of unnamed writes", parts, unnamedBytes)
		}
	}
	if withStrays < 100 {
		t.Errorf("only %d blocks had stray bytes", withStrays)
	}
}

func TestOnlyShortDamageIsStrayBytes(t *testing.T) {
	s := NewSource(testRun)
	for damagedBytes, strayBytes := range map[int]uint64{1: 1, maxStrayBytes: maxStrayBytes, maxStrayBytes + 1: 0} {
		block, stamp := written(s, 512, testOffset)
		for i := range damagedBytes {
			block[100+i] ^= 0x5a
		}
		_, parts, _ := formats.SplitRun(s.NewExaminer(512).Examine(block, testOffset))
		if !slices.Equal(parts, []formats.Run{{Value: stamp}, {Content: formats.Garbage, Other: strayBytes}}) {
			t.Errorf("%d bytes damaged: %+v", damagedBytes, parts)
		}
	}
}

// A write that is torn after its first bytes leaves a small number before zeros.
func TestANumberBeforeZerosIsNoHead(t *testing.T) {
	block := make([]byte, 512)
	for n := range uint64(1 << 16) {
		le.PutUint64(block, n)
		if h, ok := parseHead(block); ok {
			t.Errorf("%+v passes for a head", h)
		}
	}
}

func TestEveryFlippedBitShows(t *testing.T) {
	s := NewSource(testRun)
	for range 300 {
		written(s, 512, 0)
	}
	stamped, stamp := written(s, 512, testOffset)
	examiner := s.NewExaminer(512)
	for name, block := range map[string][]byte{"a write": stamped, "zeros": make([]byte, 512)} {
		for bit := range 8 * len(block) {
			block[bit/8] ^= 1 << (bit % 8)
			parts := partsOf(examiner.Examine(block, testOffset))
			block[bit/8] ^= 1 << (bit % 8)
			if len(parts) == 1 && parts[0].Content == formats.Stamped {
				t.Fatalf("bit %d of %s was flipped, and it passes for %+v", bit, name, parts)
			}
			if name == "a write" && !slices.Contains(parts, formats.Run{Value: stamp}) {
				t.Fatalf("with bit %d flipped, the write is not named: %+v", bit, parts)
			}
		}
	}
}

func TestMixIsInvertible(t *testing.T) {
	for x := uint64(1); x != 0; x <<= 1 {
		if got := unmix(mix(x + 12345)); got != x+12345 {
			t.Fatalf("unmix(mix(%d)) = %d", x+12345, got)
		}
	}
}

// A target that compresses or deduplicates must have to store it all.
func TestDataDoesNotCompress(t *testing.T) {
	data, _ := written(NewSource(testRun), 1<<18, testOffset)
	if packed := s2.EncodeBest(nil, data); len(packed) < len(data)*9/10 {
		t.Errorf("%d bytes compress to %d", len(data), len(packed))
	}
}

func BenchmarkFillAndExamine(b *testing.B) {
	s, p := NewSource(testRun), make([]byte, 4096)
	examiner := s.NewExaminer(len(p))
	b.SetBytes(int64(len(p)))
	for b.Loop() {
		s.Fill(p, s.Next(), testOffset)
		examiner.Examine(p, testOffset)
	}
}
