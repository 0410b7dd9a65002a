// Package ignored makes sure that a key which a reader does not know never
// decides a verdict in silence. Each is remembered for the report, and one that
// looks like a missing field, whose default would take its place, is refused.
package ignored

import (
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

// Keys gathers the names of the first ignored keys of one file.
type Keys struct{ names []string }

const maxNames, maxNameBytes = 20, 40

// Add remembers a name.
func (k *Keys) Add(name string) {
	if name = name[:min(len(name), maxNameBytes)]; len(k.names) < maxNames && !slices.Contains(k.names, name) {
		k.names = append(k.names, strings.Clone(name))
	}
}

// Names lists them in the order in which they were met.
func (k *Keys) Names() []string { return slices.Clone(k.names) }

// Field is one that has a default, with the names that other programs give it.
type Field struct {
	name, meaning string
	others        map[string]bool
}

func newField(name, meaning, others string) *Field {
	f := &Field{name, meaning, map[string]bool{}}
	for _, other := range strings.Fields(others) {
		f.others[other] = true
	}
	return f
}

// The names are squashed. Those that often mean something else, such as id, index, name and start, are left out.
const addresses = `lba slba pba lbn sector sectorno startsector startblock firstblock offset off ofs byteoffset offsetbytes addr address
	blk blkno blockno blocknr blocknum blocknumber blockid blockidx blockindex pos position page pageno pageid loc location
	k keyname keyid reg register obj object item slot var variable`

// The fields.
var (
	Block = newField("block", "the address, counted in blocks", addresses)
	Key   = newField("key", "what the operation is on", addresses+" block counter")
	Count = newField("count", "the length, counted in blocks",
		"len length size sz n cnt num blocks nblocks numblocks blockcount nlb sectors nsectors nrsectors numsectors bytes nbytes numbytes sizebytes lengthbytes")
	Amount = newField("amount", "what is added", "delta by inc incr increment incrby step add added n count cnt diff change amt qty quantity arg")
)

// squash makes one name of block_no, block-no and blockNo. Names are in lower case already.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' || r == '.' || r == '?' {
			return -1
		}
		return r
	}, name)
}

// Check takes a line once all that is wanted of it has been read. It fails the
// line if a key that is left over looks like one of fields that is missing.
func (k *Keys) Check(r *edn.Record, fields ...*Field) {
	for name, value := range r.Unread() {
		for _, f := range fields {
			if value.Given() && f.others[squash(name)] && !r.Peek(f.name).Given() {
				r.Failf("%.40q would be ignored, and %q is missing: if it is %s, give it as %[2]q; if not, give both", name, f.name, f.meaning)
			}
		}
		k.Add(name)
	}
}
