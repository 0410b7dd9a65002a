package storage

import "errors"

// minDataShare is how many times more may be written to the volume than to the folder. A cache takes up
// overwrites, and some data compresses or repeats. A compressed log of the requests stays far below.
const minDataShare = 32

// evidence counts what the server did in the folder since the load began. Package fusefs describes the counts.
type evidence struct {
	Reads, Changes, DataBytes, Syncs, StrangersChanges int64
}

func (e *evidence) add(more evidence) {
	e.Reads += more.Reads
	e.Changes += more.Changes
	e.DataBytes += more.DataBytes
	e.Syncs += more.Syncs
	e.StrangersChanges += more.StrangersChanges
}

// lack says why the faults cannot have met the data, or is nil. volumeBytes is the data that was written to a volume, if there is one.
func (e *evidence) lack(cuts, isVolume bool, volumeBytes int64) error {
	const advice = "give the folder that holds the server's data, with no link that leads out of it"
	switch {
	case e.Reads > 0 && !cuts:
		return nil
	case e.Changes == 0 && e.StrangersChanges > 0:
		return errors.New("only processes that the run did not start wrote to the folder, and those get no faults: have --server start the server itself")
	case e.Changes == 0:
		return errors.New("under load the server never wrote to a file in the folder, so its faults tested nothing: " + advice)
	case isVolume && e.DataBytes < volumeBytes/minDataShare:
		return errors.New("the server wrote to the folder, but not the volume's data, so its faults tested nothing: " + advice)
	case !isVolume && cuts && e.Syncs == 0:
		return errors.New("under load the server never synced a file in the folder, so what survived the cuts was kept elsewhere: " + advice)
	}
	return nil
}
