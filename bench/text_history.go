//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
)

// textHistory says how clients that are always busy use a correct store.
type textHistory struct {
	// keys is 0 for a register with no key, and values is 0 for unique ones.
	keys, values int
	jepsen       bool
	// stale ends the history with a read of an early value.
	stale bool
}

type operation struct {
	Client int    `json:"client"`
	Op     string `json:"op"`
	Key    int    `json:"key,omitempty"`
	Value  int    `json:"value"`
	Call   int    `json:"call"`
	Return int    `json:"return"`
	served bool
}

func (h textHistory) write(path string, lines int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(f)
	encoder := json.NewEncoder(out)
	log := func(op *operation, kind string) {
		if h.jepsen {
			fmt.Fprintf(out, "{:process %d, :type :%s, :f :%s, :value %d}\n", op.Client, kind, op.Op, op.Value)
			lines--
		} else if kind == "ok" {
			err = errors.Join(err, encoder.Encode(op))
			lines--
		}
	}
	first := &operation{Op: "write", Key: min(h.keys, 1)}
	log(first, "invoke")
	log(first, "ok")
	rng, held, now := rand.New(rand.NewPCG(1, 2)), make([]int, h.keys+1), 1
	var clients [8]*operation
	for ; lines > 0 || clients != [8]*operation{}; now++ {
		n := rng.IntN(len(clients))
		switch op := clients[n]; {
		case op == nil && lines > 0:
			clients[n] = h.draw(rng, n, now)
			log(clients[n], "invoke")
		case op == nil:
		case op.served:
			op.Return, clients[n] = now, nil
			log(op, "ok")
		case op.Op == "read":
			op.Value, op.served = held[op.Key], true
		default:
			held[op.Key], op.served = op.Value, true
		}
	}
	if h.stale {
		log(&operation{Op: "read", Key: first.Key, Call: now, Return: now}, "ok")
	}
	return errors.Join(err, out.Flush(), f.Close())
}

func (h textHistory) draw(rng *rand.Rand, client, now int) *operation {
	op := &operation{Client: client, Op: []string{"read", "write"}[rng.IntN(2)], Value: now, Call: now}
	if h.keys > 0 {
		op.Key = 1 + rng.IntN(h.keys)
	}
	if h.values > 0 {
		op.Value = rng.IntN(h.values)
	}
	return op
}
