//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/stampede/stampede/formats"
)

// The peers. Each runs in a process of its own, so that its memory can be told apart.
const (
	decodeOnly  = "decode"
	partitioned = "partition"
	pooled      = "pool"
)

type blockRequest struct {
	write        bool
	block, value uint64
}

var register = porcupine.Model{
	Init: func() any { return uint64(0) },
	Step: func(state, input, _ any) (bool, any) {
		r := input.(blockRequest)
		if r.write {
			return true, r.value
		}
		return state == r.value, state
	},
}

// runPeer prints how long porcupine took once the history was in memory. The floor prints nothing: all of it counts.
func runPeer(peer, path string) error {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return err
	}
	defer log.Close()
	var ops []porcupine.Operation
	for row := int64(0); ; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for i := 0; i < len(events) && peer != decodeOnly; i, row = i+1, row+1 {
			e := &events[i]
			if e.Phase == formats.Call {
				ops = append(ops, porcupine.Operation{ClientId: int(e.Client), Call: row, Input: blockRequest{true, e.Block, e.Value}})
			} else if ops[e.ID].Return = row; e.Op == formats.Read {
				ops[e.ID].Input = blockRequest{false, e.Block, e.Seen[0].Value}
			}
		}
	}
	if peer == decodeOnly {
		return nil
	}
	runtime.GC()
	start, check := time.Now(), checkPooled
	if peer == partitioned {
		check = checkPartitioned
	}
	if err := check(ops); err != nil {
		return err
	}
	fmt.Print(time.Since(start))
	return nil
}

func byBlock(ops []porcupine.Operation) (blocks [][]porcupine.Operation) {
	for _, op := range ops {
		block := op.Input.(blockRequest).block
		for uint64(len(blocks)) <= block {
			blocks = append(blocks, nil)
		}
		blocks[block] = append(blocks[block], op)
	}
	return blocks
}

var errIllegal = errors.New("porcupine rejects the history")

func checkPartitioned(ops []porcupine.Operation) error {
	model := register
	if model.Partition = byBlock; !porcupine.CheckOperations(model, ops) {
		return errIllegal
	}
	return nil
}

func checkPooled(ops []porcupine.Operation) error {
	blocks := byBlock(ops)
	slices.SortFunc(blocks, func(a, b []porcupine.Operation) int { return cmp.Compare(len(b), len(a)) })
	var pool errgroup.Group
	pool.SetLimit(runtime.GOMAXPROCS(0))
	for _, block := range blocks {
		pool.Go(func() error {
			if !porcupine.CheckOperations(register, block) {
				return errIllegal
			}
			return nil
		})
	}
	return pool.Wait()
}
