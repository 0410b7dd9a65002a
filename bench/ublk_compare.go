//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	blockBytes = 4096
	ublkRounds = 5
	maxWorkers = 16
)

// compareDevices takes turns between the devices, so that a busy host slows all alike.
func (b ublkBench) compareDevices() (err error) {
	// Like the recorder, leave each blocked worker its place in Go's scheduler.
	runtime.GOMAXPROCS(runtime.NumCPU() + maxWorkers)
	loop, err := attachLoop()
	if err != nil {
		return err
	}
	names, paths := []string{"loop driver", "ublk, a goroutine for each request", "ublk, inline"}, []string{loop}
	servers := [][]string{{os.Args[0], "ublk", "-role=server"}, {os.Args[0], "ublk", "-role=server", "-inline", "-profile=" + b.profile}}
	for _, peer := range b.peers {
		names, servers = append(names, filepath.Base(peer)), append(servers, []string{peer})
	}
	for _, args := range servers {
		path, stop, startErr := startServer(args...)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		paths = append(paths, path)
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	fmt.Printf("Direct 4 KiB reads and writes on Linux %s with %d processors, median of %d rounds\n", strings.TrimSpace(string(release)), runtime.NumCPU(), ublkRounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workers\tdevice\tops/s\tof loop\tcontext switches/op")
	for _, workers := range []int{1, 4, maxWorkers} {
		samples := make([][]sample, len(paths))
		for range ublkRounds {
			for i, path := range paths {
				s, err := sampleDevice(path, workers, b.round)
				if err != nil {
					return fmt.Errorf("%s: %w", names[i], err)
				}
				samples[i] = append(samples[i], s)
			}
		}
		for i, name := range names {
			s := medianSample(samples[i])
			fmt.Fprintf(table, "%d\t%s\t%d\t%.2f\t%.1f\n", workers, name, s.opsPerSecond, float64(s.opsPerSecond)/float64(medianSample(samples[0]).opsPerSecond), s.switchesPerOp)
		}
	}
	return table.Flush()
}

type sample struct {
	opsPerSecond  int
	switchesPerOp float64
}

func medianSample(samples []sample) sample {
	slices.SortFunc(samples, func(a, b sample) int { return a.opsPerSecond - b.opsPerSecond })
	return samples[len(samples)/2]
}

func sampleDevice(path string, workers int, round time.Duration) (sample, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_DIRECT, 0)
	if err != nil {
		return sample{}, err
	}
	buffers, err := unix.Mmap(-1, 0, workers*blockBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return sample{}, err
	}
	var (
		group errgroup.Group
		ops   atomic.Int64
	)
	switchesBefore, began := contextSwitches(), time.Now()
	for worker := range workers {
		group.Go(func() error {
			buffer := buffers[worker*blockBytes:][:blockBytes]
			calls := []func(int, []byte, int64) (int, error){unix.Pread, unix.Pwrite}
			for i := 0; time.Since(began) < round; i++ {
				block := rand.N(deviceBytes/blockBytes/workers)*workers + worker
				if n, err := calls[i%2](fd, buffer, int64(block)*blockBytes); n != blockBytes {
					return errors.Join(fmt.Errorf("moved %d bytes of block %d", n, block), err)
				}
				ops.Add(1)
			}
			return nil
		})
	}
	err = group.Wait()
	total := float64(ops.Load())
	s := sample{int(total / time.Since(began).Seconds()), float64(contextSwitches()-switchesBefore) / total}
	return s, errors.Join(err, unix.Munmap(buffers), unix.Close(fd))
}

// contextSwitches counts those of the whole guest since its boot.
func contextSwitches() (count int64) {
	stat, _ := os.ReadFile("/proc/stat")
	_, rest, _ := strings.Cut(string(stat), "\nctxt ")
	_, _ = fmt.Sscan(rest, &count)
	return count
}
