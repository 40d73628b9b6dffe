package verify

import (
	"encoding/binary"
	"hash/maphash"

	"pgcdc/record"
)

// digest is what one side has under a key: a hash of each compared field, or one
// of the constants, which are shorter than a hash.
type digest string

const (
	absent digest = "-"
	// diverted is a row that goes to the dead letters, so the topic keeps what it had.
	diverted digest = "d"
	// foreign is a record that the pipeline did not write.
	foreign digest = "f"
	// repeated is several rows of a sink.
	repeated digest = "r"

	hashBytes = 8
)

var seed = maphash.MakeSeed()

func digestOf(cells []record.Cell) digest {
	hashes := make([]byte, 0, hashBytes*len(cells))
	var scratch [64]byte
	for _, c := range cells {
		hashes = binary.LittleEndian.AppendUint64(hashes, maphash.Bytes(seed, record.AppendElement(scratch[:0], c)))
	}
	return digest(hashes)
}

// pair is the two sides of a key. A side is empty until it has been seen.
type pair struct{ table, destination digest }

func (p pair) agrees() bool { return p.table == p.destination || p.table == diverted }

func (p pair) pack(dst []byte) []byte {
	return append(append(binary.AppendUvarint(dst, uint64(len(p.table))), p.table...), p.destination...)
}

func unpack(data []byte) pair {
	size, n := binary.Uvarint(data)
	both := digest(data[n:])
	return pair{both[:size], both[size:]}
}

// difference describes a pair that does not agree.
func (p pair) difference(fields []string) (d Difference) {
	switch {
	case p.destination == absent:
		return Difference{Kind: Missing}
	case p.table == absent || p.destination == repeated:
		return Difference{Kind: Extra}
	}
	d.Kind = Differing
	for i, name := range fields {
		from, to := i*hashBytes, (i+1)*hashBytes
		if p.destination == foreign || p.table[from:to] != p.destination[from:to] {
			d.Columns = append(d.Columns, name)
		}
	}
	return d
}
