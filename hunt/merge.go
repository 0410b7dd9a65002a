package hunt

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// Merge joins hunts in a new folder, as if one had made all their runs.
func Merge(dir string, hunts []*Report, known *Report) (*Report, error) {
	f, all, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer f.unlock()
	if len(all.Tried) > 0 {
		return nil, fmt.Errorf("%s holds a hunt already: name a new folder", dir)
	}
	adopt := func(r *Report, name string) (string, error) {
		own, err := f.create(folderName.FindStringSubmatch(name)[1])
		if err != nil {
			return "", err
		}
		return own, f.fill(own, filepath.Join(r.dir, name))
	}
	var leftOver []string
	for _, r := range hunts {
		all.Running = all.Running || r.Running
		for _, shard := range r.Shards {
			all.addShard(shard)
		}
		for plan, t := range r.Tried {
			all.triedOf(plan).add(t)
		}
		for _, bug := range r.Bugs {
			if bug.Folder, err = adopt(r, bug.Folder); err != nil {
				return nil, err
			}
			bug.Pending = false
			leftOver = append(leftOver, all.add(bug)...)
		}
		for _, u := range r.Inconclusive {
			if old := all.findUndecided(u); old != nil {
				old.Runs += u.Runs
			} else if u.Folder, err = adopt(r, u.Folder); err != nil {
				return nil, err
			} else {
				all.Inconclusive = append(all.Inconclusive, u)
			}
		}
	}
	all.markKnown(known)
	return all, errors.Join(f.save(all), f.remove(leftOver))
}

// MissingShard names the first shard of a split that did not go into r, or is empty.
func (r *Report) MissingShard() string {
	for _, shard := range r.Shards {
		var number, of int
		_, _ = fmt.Sscanf(shard, "%d/%d", &number, &of) // What is no shard lacks none.
		for k := 1; k <= of; k++ {
			if wanted := fmt.Sprintf("%d/%d", k, of); !slices.Contains(r.Shards, wanted) {
				return wanted
			}
		}
	}
	return ""
}
