package volatile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
)

const (
	// Only the newest changes are torn, and into few parts, so that a cut stays quick.
	tearNewest = 512
	tearParts  = 8
)

// choice is a Cut applied to the changes at hand.
type choice struct {
	Cut
	newest, firstLost uint64
	victim            *File
	// keepPercent is the chance of each change under LoseSome.
	keepPercent uint64
}

func (c *choice) dice(change, part uint64) uint64 {
	return rand.NewPCG(c.Seed^change*0x9e3779b97f4a7c15, part*0xbf58476d1ce4e5b9+change).Uint64()
}

// keeps decides on a change, or on a part of it. The file is nil for a name.
func (c *choice) keeps(file *File, change, part uint64) bool {
	switch c.Style {
	case LoseNone:
		return true
	case LoseNewest:
		return change < c.firstLost
	case LoseOneFile:
		return file != c.victim
	case LoseSome:
		return c.dice(change, part)%100 < c.keepPercent
	default:
		return false
	}
}

func (c *choice) tears(change uint64) bool {
	return c.Style == LoseSome && c.newest-change < tearNewest && c.dice(change, 0)>>32%3 == 0
}

// Cut takes back unsynced changes, and makes the rest durable.
func (f *Folder) Cut(cut Cut) ([]Loss, error) {
	all := f.useAll()
	files := slices.DeleteFunc(slices.Clone(all), func(file *File) bool { return file.log.empty() })
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(a.oldest, b.oldest) })

	random := rand.New(rand.NewPCG(cut.Seed, 0))
	c := &choice{Cut: cut, newest: f.clock.Load(), keepPercent: 20 + random.Uint64N(61)}
	oldest := c.newest
	if len(files) > 0 {
		oldest, c.victim = files[0].oldest, files[random.IntN(len(files))]
	}
	if len(f.names.pending) > 0 {
		oldest = min(oldest, f.names.pending[0].number)
	}
	c.firstLost = oldest + random.Uint64N(c.newest-oldest+1)

	losses, err := f.cutNames(c)
	for _, file := range files {
		if file.deleted() {
			continue
		}
		u := undo{file: file, choice: c, loss: Loss{Name: f.nameOf(file.fd), NeverSynced: !f.wasSynced(file.inode)}}
		if failure := file.log.read(u.run); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", u.loss.Name, failure))
		}
		if u.loss.Changes > 0 {
			losses = append(losses, u.loss)
		}
	}
	for _, file := range all {
		f.forget(file)
	}
	return losses, errors.Join(f.failure, err)
}

// undo walks one file's log backwards. A sector is put back step by step, until it meets a change that survives.
type undo struct {
	*choice
	file *File
	// settled holds the sectors that have met one.
	settled bitset
	restorer
	loss Loss
	// counted holds the changes that loss includes.
	counted bitset
}

func (u *undo) run(entries iter.Seq2[entry, []byte]) error {
	st, err := stat(u.file.fd, "")
	if err != nil {
		return err
	}
	u.settled, u.counted = bitset{}, bitset{}
	u.restorer = restorer{fd: u.file.fd, size: st.Size, holes: bitset{}}
	if u.file.resized {
		u.chooseSize(entries)
	}
	for e, data := range entries {
		if e.Kind != hadSize {
			u.entry(e, data)
		}
	}
	return u.finish(st.Size)
}

func (u *undo) chooseSize(entries iter.Seq2[entry, []byte]) {
	for e := range entries {
		if e.Kind != hadSize {
			continue
		}
		// Under LoseSome the size has its own luck, as metadata does.
		if u.keeps(u.file, e.Change, 1) {
			return
		}
		u.size = e.Offset
		u.count(e.Change, 0)
	}
}

func (u *undo) count(change uint64, bytes int64) {
	u.loss.Bytes += bytes
	if !u.counted.has(int64(change)) {
		u.counted.add(int64(change))
		u.loss.Changes++
	}
}

func (u *undo) entry(e entry, data []byte) {
	end := e.Offset + e.Length
	first, last := e.Offset/u.SectorBytes, (end-1)/u.SectorBytes
	kept, torn := e.Kind == madeDurable || u.keeps(u.file, e.Change, 0), e.Kind != madeDurable && u.tears(e.Change)
	// Two entries of one change may share a sector, and must agree on it.
	partSectors := e.WholeBytes/u.SectorBytes/tearParts + 1
	lostBytes, runStart := int64(0), e.Offset
	endRun := func(at int64) {
		if at > runStart && data == nil {
			u.punch(runStart, at)
		} else if at > runStart {
			u.write(data[runStart-e.Offset:at-e.Offset], runStart)
		}
		lostBytes += max(at-runStart, 0)
	}
	for sector := first; sector <= last; sector++ {
		if torn {
			kept = u.keeps(u.file, e.Change, uint64(2+sector/partSectors))
		}
		if kept {
			u.settled.add(sector)
		}
		if kept || u.settled.has(sector) {
			endRun(sector * u.SectorBytes)
			runStart = (sector + 1) * u.SectorBytes
		}
	}
	if endRun(end); lostBytes > 0 {
		u.count(e.Change, min(lostBytes, e.ChangedBytes))
	}
}
