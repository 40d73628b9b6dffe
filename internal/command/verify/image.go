package verify

import (
	"encoding/binary"
	"hash/maphash"

	"pgcdc/record"
)

// image is what one side has under a key: a hash of each compared field, or one
// of the constants, which are shorter than a hash.
type image string

const (
	absent image = "-"
	// diverted rows leave on the topic whatever was there before.
	diverted image = "d"
	// foreign is a record that the pipeline did not write.
	foreign image = "f"
	// repeated is several rows of a sink.
	repeated image = "r"

	hashBytes = 8
)

var seed = maphash.MakeSeed()

func imageOf(cells []record.Cell) image {
	hashes := make([]byte, 0, hashBytes*len(cells))
	var scratch [64]byte
	for _, c := range cells {
		hashes = binary.LittleEndian.AppendUint64(hashes, maphash.Bytes(seed, record.AppendElement(scratch[:0], c)))
	}
	return image(hashes)
}

// pair is the two sides of a key. A side is empty until it has been seen.
type pair struct{ table, replica image }

func (p pair) agrees() bool { return p.table == p.replica || p.table == diverted }

func (p pair) pack(dst []byte) []byte {
	return append(append(binary.AppendUvarint(dst, uint64(len(p.table))), p.table...), p.replica...)
}

func unpack(data []byte) pair {
	size, n := binary.Uvarint(data)
	both := image(data[n:])
	return pair{both[:size], both[size:]}
}

// difference describes a pair that does not agree.
func (p pair) difference(fields []string) (d Difference) {
	switch {
	case p.replica == absent:
		return Difference{Kind: Missing}
	case p.table == absent || p.replica == repeated:
		return Difference{Kind: Extra}
	}
	d.Kind = Differing
	for i, name := range fields {
		if from, to := i*hashBytes, (i+1)*hashBytes; p.replica == foreign || p.table[from:to] != p.replica[from:to] {
			d.Columns = append(d.Columns, name)
		}
	}
	return d
}
