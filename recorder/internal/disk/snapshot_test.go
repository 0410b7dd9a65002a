package disk

import "testing"

func TestADroppedSnapshotSavesNothingMore(t *testing.T) {
	s := newShadow(t, Config{SizeBytes: 1 << 20})
	s.write(0, chunk)
	taken, err := s.disk.Snapshot()
	must(t, err)
	s.write(0, page)
	taken.(*Snapshot).Drop()
	s.write(page, page)
	var saved int64
	must(t, taken.(*Snapshot).pages.copyTo(func(r request) error {
		saved += r.lengthBytes
		return nil
	}))
	if saved != page {
		t.Errorf("it holds %d bytes, of which one page was overwritten in its time", saved)
	}
}
