package fusefs

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stampede/stampede/recorder/internal/stamp"
)

func TestDataIsToldFromLogsAndMaps(t *testing.T) {
	data, encrypted := make([]byte, 64<<10), make([]byte, 64<<10)
	stamp.NewSource(12345).Fill(data, 1, 0)
	_, _ = rand.NewChaCha8([32]byte{}).Read(encrypted) // it never fails
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write(data) // a buffer never fails
	_ = w.Close()
	var log, table []byte
	for i := range uint64(4096) {
		log = fmt.Appendf(log, "%d Write(offset=%#x) = %x\n", i, i*7919, encrypted[i:i+8])
		table = binary.BigEndian.AppendUint64(table, 1<<63|i*7919<<16)
	}
	for name, p := range map[string][]byte{"plain": data, "shifted": data[28:], "compressed": compressed.Bytes(), "encrypted": encrypted} {
		if n := randomBytes(p); n < int64(len(data))*3/4 {
			t.Errorf("of %s data, only %d bytes count", name, n)
		}
	}
	if n := randomBytes(log) + randomBytes(table); n > 0 {
		t.Errorf("%d bytes of a log or a map count as data", n)
	}
}
