// Package volatile remembers which changes to a folder are not yet durable, so
// that a power cut can take them back. It knows nothing of FUSE.
//
// Every change is made to the real files at once, and what it replaced is kept
// until a sync covers it. After a cut:
//
//   - each sector holds one of the contents that it has had since its file's last
//     sync, where a hole and all beyond the file's end count as zeros;
//   - each file has one of the sizes that it has had since then;
//   - a create, link, rename or removal may be undone, unless a folder that it
//     changed was synced, or a change that builds on it survives.
//
// A synchronous write or fallocate covers its own sectors and the file's size, and
// the whole file only after a truncation that is not durable.
// Owners, modes, times and extended attributes are never lost.
package volatile
