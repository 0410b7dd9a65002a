package formats

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func TestLongHistoriesAreNotHeldInMemory(t *testing.T) {
	const ops = 24
	filler := strings.Repeat("x", 1<<19)
	for name, line := range map[string]string{
		// Backwards, so that the runs have to be merged.
		"short form": `{"op":"put","key":1,"value":"%s%d","call":-%[2]d,"return":0}` + "\n",
		"EDN":        `{:process 0 :type :invoke :f :put :value "%s%d"} {:process 0 :type :ok :f :put}` + "\n",
	} {
		var text []byte
		for i := range ops {
			text = fmt.Appendf(text, line, filler, i+1)
		}
		in := strings.NewReader(string(text))
		before := liveBytes()
		r, err := NewReader(in, ReadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if held := liveBytes() - before; held > in.Size()/4 {
			t.Errorf("%s: %d bytes are held of %d", name, held, in.Size())
		}
		first, err := Pair(r)
		again, againErr := Pair(Again(r))
		if err != nil || againErr != nil || len(first) != ops || !reflect.DeepEqual(first, again) || r.Close() != nil {
			t.Errorf("%s: %d operations and then %d, errors %v and %v", name, len(first), len(again), err, againErr)
		}
		runtime.KeepAlive(in)
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
