package volatile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/stampede/stampede/internal/faultlog"
)

// Cut takes back unsynced changes, tearing no sector, and makes the rest durable. It returns the cut as a log should have it.
func (f *Folder) Cut(cut faultlog.Cut, sectorBytes int64) (faultlog.Cut, []Loss, error) {
	all := f.useAll()
	files := slices.DeleteFunc(slices.Clone(all), func(file *File) bool { return file.log.empty() })
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(a.oldest, b.oldest) })
	c := f.newChoice(cut, sectorBytes, files)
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
	return c.done(), losses, cmp.Or(f.Failure(), explain(err))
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
	listed  *listed
}

func (u *undo) run(entries iter.Seq2[entry, []byte]) error {
	st, err := stat(u.file.fd, "")
	if err != nil {
		return err
	}
	u.settled, u.counted = bitset{}, bitset{}
	u.listed = u.choice.listed(pieceOf(u.loss.Name, faultlog.Data))
	u.restorer = restorer{fd: u.file.fd, size: st.Size, holes: bitset{}}
	if u.file.resized {
		u.chooseSize(entries)
	}
	for e, data := range entries {
		if e.Kind != hadSize && e.Kind != sizeDurable {
			u.entry(e, data)
		}
	}
	return u.finish(st.Size)
}

func (u *undo) chooseSize(entries iter.Seq2[entry, []byte]) {
	for e := range entries {
		if e.Kind == sizeDurable {
			return
		}
		if e.Kind != hadSize {
			continue
		}
		if !u.drops(pieceOf(u.loss.Name, faultlog.Size), u.file, e.Change) {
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
	first, last := e.Offset/u.sectorBytes, (end-1)/u.sectorBytes
	kept, torn := e.Kind == madeDurable || u.keeps(u.file, e.Change, 0), e.Kind != madeDurable && u.tears(e.Change)
	// Two entries of one change may share a sector, and must agree on it.
	partSectors := e.WholeBytes/u.sectorBytes/tearParts + 1
	lostBytes, runStart := int64(0), e.Offset
	endRun := func(at int64) {
		if at <= runStart {
			return
		}
		if data == nil {
			u.punch(runStart, at)
		} else {
			u.write(data[runStart-e.Offset:at-e.Offset], runStart)
		}
		lostBytes += at - runStart
		piece := pieceOf(u.loss.Name, faultlog.Data)
		piece.Offset, piece.Bytes = runStart, at-runStart
		u.take(piece)
	}
	for sector := first; sector <= last; sector++ {
		if torn {
			kept = u.keeps(u.file, e.Change, uint64(2+sector/partSectors))
		} else if u.Style == faultlog.LoseListed && e.Kind != madeDurable {
			kept = u.settled.has(sector) || !u.listed.drops(sector, e.Change)
		}
		if kept {
			u.settled.add(sector)
		}
		if kept || u.settled.has(sector) {
			endRun(sector * u.sectorBytes)
			runStart = (sector + 1) * u.sectorBytes
		}
	}
	if endRun(end); lostBytes > 0 {
		u.count(e.Change, min(lostBytes, e.ChangedBytes))
	}
}
