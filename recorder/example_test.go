package recorder_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// This records the built-in disk in process. Package checker would decide the log.
func ExampleRecord() {
	var recorded bytes.Buffer
	if err := recorder.Record(context.Background(), &recorded, recorder.Options{Target: "mem", Ops: 100, Blocks: 8}); err != nil {
		log.Fatal(err)
	}
	r, err := formats.NewReader(&recorded, formats.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	ops, err := formats.Pair(r)
	fmt.Println(len(ops), "operations, with the final reads, of the", r.Header().Workload, "workload:", err, r.Close())
	// Output: 108 operations, with the final reads, of the basic workload: <nil> <nil>
}
