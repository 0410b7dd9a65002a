package main

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/stampede/stampede/checker"
)

// maxShards is far above any fleet, and bounds what a file of results can make merge allocate.
const maxShards = 1 << 20

// A shard is the value of --shard. The zero shard stands for no split at all.
type shard struct {
	Number int `json:"number"`
	Of     int `json:"of"`
}

// A shardMark goes on each line of a shard's output. From the marks alone,
// merge can tell whether it has seen every log of one split.
type shardMark struct {
	shard
	// Split is a fingerprint of all the logs, the number of shards and the options.
	Split string `json:"split"`
	// Position is the log's place among all Total logs, from 0. Logs counts those of its shard.
	Position int `json:"position"`
	Logs     int `json:"logs"`
	Total    int `json:"total"`
}

func (s *shard) Type() string { return "K/N" }

func (s *shard) String() string {
	if s.Of == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Number, s.Of)
}

func (s *shard) Set(text string) error {
	k, n, _ := strings.Cut(text, "/")
	number, numberErr := strconv.Atoi(k)
	of, ofErr := strconv.Atoi(n)
	if *s = (shard{number, of}); numberErr != nil || ofErr != nil || !s.valid() {
		return fmt.Errorf("write K/N, with K from 1 to N and N at most %d", maxShards)
	}
	return nil
}

func (s *shard) valid() bool { return 1 <= s.Number && s.Number <= s.Of && s.Of <= maxShards }

// choose returns the shard's logs. A log's shard depends on its key alone, so
// adding or removing other logs never moves it.
func (s *shard) choose(all []input, o checker.Options) ([]input, error) {
	split := sha256.New()
	fmt.Fprintln(split, s.Of, o.Model, o.Contract, o.IndependentKeys, o.AllowUnstable)
	var chosen []input
	for position, log := range all {
		if log.err != nil {
			return nil, log.err
		}
		if err := fingerprint(split, log); err != nil {
			return nil, fmt.Errorf("--shard needs every log as a file: %w", err)
		}
		if hash := sha256.Sum256([]byte(log.key)); binary.BigEndian.Uint64(hash[:])%uint64(s.Of) == uint64(s.Number-1) {
			log.mark = &shardMark{shard: *s, Position: position, Total: len(all)}
			chosen = append(chosen, log)
		}
	}
	for _, log := range chosen {
		log.mark.Split, log.mark.Logs = fmt.Sprintf("%.8x", split.Sum(nil)), len(chosen)
	}
	return chosen, nil
}

// fingerprint takes a log's name, size and start, where its run id is. That
// tells tonight's logs from last night's without every shard reading them all.
func fingerprint(w io.Writer, log input) error {
	const startBytes = 4 << 10
	info, err := os.Stat(log.path)
	if log.path == standardStream || err == nil && !info.Mode().IsRegular() {
		return errors.New(log.path + " is a stream")
	} else if err != nil {
		return err
	}
	f, err := os.Open(log.path)
	if err != nil {
		return err
	}
	defer f.Close()
	fmt.Fprintf(w, "%q %d\n", log.key, info.Size())
	_, err = io.Copy(w, io.LimitReader(f, startBytes))
	return err
}
