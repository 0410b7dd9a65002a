package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stampede/stampede/checker"
)

// splitFolder makes a folder of logs, and returns the shard that each falls to.
func splitFolder(t *testing.T, logs, of int) map[string]int {
	t.Helper()
	dir := t.TempDir()
	for i := range logs {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("seed-%d.jsonl", i)), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	all, err := listLogs([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	shardOf := map[string]int{}
	for k := 1; k <= of; k++ {
		chosen, err := (&shard{k, of}).choose(all, checker.Options{})
		if err != nil || len(chosen) < logs/of/2 {
			t.Fatalf("shard %d/%d got %d of %d logs: %v", k, of, len(chosen), logs, err)
		}
		for _, log := range chosen {
			if shardOf[log.key] != 0 {
				t.Fatalf("%s is in shards %d and %d", log.key, shardOf[log.key], k)
			}
			shardOf[log.key] = k
		}
	}
	if len(shardOf) != logs {
		t.Fatalf("the shards hold %d of %d logs", len(shardOf), logs)
	}
	return shardOf
}

func TestALogKeepsItsShardWhenTheFolderMovesAndGrows(t *testing.T) {
	later := splitFolder(t, 300, 5)
	for log, k := range splitFolder(t, 200, 5) {
		if later[log] != k {
			t.Errorf("%s moved from shard %d to %d", log, k, later[log])
		}
	}
}
