package main

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
)

// A record of the map is a sector, a count of sectors, their place in the data
// file, and a 1. No record spans two sectors, so one that was lost is all zeros.
const recordBytes = 4 * 8

// loggedDisk never overwrites data.
type loggedDisk struct {
	variant       variant
	folder        string
	data, mapFile *os.File

	mu sync.Mutex
	// places has each sector's offset in data, or 0.
	places  []int64
	end     int64
	records []byte

	flushing   sync.Mutex
	savedBytes int
}

func openLogged(folder string, v variant) (*loggedDisk, error) {
	d := &loggedDisk{
		variant: v, folder: folder, data: create(folder, "data", 0), mapFile: create(folder, "map", 0),
		places: make([]int64, sizeBytes/sectorBytes), end: 4096,
	}
	saved, err := io.ReadAll(d.mapFile)
	if err != nil {
		return nil, err
	}
	for record := range slices.Chunk(saved, recordBytes) {
		field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(record[8*i:])) }
		if len(record) < recordBytes || field(3) == 0 {
			break
		}
		d.add(field(0), field(1), field(2))
	}
	d.savedBytes = len(d.records)
	return d, errors.Join(d.mapFile.Truncate(int64(d.savedBytes)), d.mapFile.Sync())
}

func (d *loggedDisk) add(sector, count, place int64) {
	for i := range count {
		d.places[sector+i] = place + i*sectorBytes
	}
	d.end = max(d.end, place+count*sectorBytes)
	for _, field := range []int64{sector, count, place, 1} {
		d.records = binary.LittleEndian.AppendUint64(d.records, uint64(field))
	}
}

func (d *loggedDisk) ReadAt(p []byte, offset int64) (int, error) {
	d.mu.Lock()
	places := slices.Clone(d.places[offset/sectorBytes:][:len(p)/sectorBytes])
	d.mu.Unlock()
	clear(p)
	var n int
	for i := 0; i < len(places); i += n {
		for n = 1; i+n < len(places) && places[i+n] == places[i]+int64(n)*sectorBytes; {
			n++
		}
		if places[i] == 0 {
			continue
		}
		if _, err := d.data.ReadAt(p[i*sectorBytes:][:n*sectorBytes], places[i]); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return len(p), nil
}

func (d *loggedDisk) WriteAt(p []byte, offset int64) (int, error) {
	d.mu.Lock()
	place := d.end
	d.end += int64(len(p))
	d.mu.Unlock()
	if _, err := d.data.WriteAt(p, place); err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.add(offset/sectorBytes, int64(len(p))/sectorBytes, place)
	return len(p), nil
}

func (d *loggedDisk) Flush() error {
	d.flushing.Lock()
	defer d.flushing.Unlock()
	d.mu.Lock()
	records := d.records
	d.mu.Unlock()
	save := func() error { return d.appendMap(records) }
	if d.variant == checkpoint || d.variant == unsyncedRename {
		save = func() error { return d.replaceMap(records) }
	}
	first, second := d.data.Sync, save
	if d.variant == mapFirst {
		first, second = second, first
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func (d *loggedDisk) appendMap(records []byte) error {
	_, err := d.mapFile.WriteAt(records[d.savedBytes:], int64(d.savedBytes))
	if err = errors.Join(err, d.mapFile.Sync()); err == nil {
		d.savedBytes = len(records)
	}
	return err
}

func (d *loggedDisk) replaceMap(records []byte) error {
	next, err := os.Create(d.folder + "/map.new")
	if err != nil {
		return err
	}
	_, err = next.Write(records)
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), d.folder+"/map"); err != nil || d.variant == unsyncedRename {
		return err
	}
	return syncFolder(d.folder)
}
