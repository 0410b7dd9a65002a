package checker_test

import (
	"context"
	"fmt"

	"github.com/stampede/stampede/checker"
)

// The log was recorded from a disk that drops some writes.
func ExampleCheck() {
	r := checker.Check(context.Background(), "../testdata/ublk/lost-write.arrows.zst", checker.Options{})
	fmt.Println(r.Verdict)
	for _, f := range r.Findings {
		fmt.Printf("%s, proved by %d operations\n", f.Rule, len(f.Witness))
	}
	// Output:
	// violation
	// lost, proved by 2 operations
}
