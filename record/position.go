package record

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// LSN is a byte offset in Postgres's write-ahead log.
type LSN uint64

// ParseLSN reads an LSN as Postgres prints it, such as 16/B374D848.
func ParseLSN(text string) (LSN, error) {
	highText, lowText, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%q is not an LSN such as 16/B374D848", text)
	}
	return LSN(high<<32 | low), nil
}

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l>>32), uint32(l)) }

// MarshalText gives the form of [LSN.String].
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is [ParseLSN].
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// Position identifies a row change, the same on every read of the same WAL.
type Position struct {
	Commit  LSN   // of its transaction
	Ordinal int64 // among the transaction's row changes, from 0
}

// ParsePosition reads a position such as 16/B374D848:3.
func ParsePosition(text string) (Position, error) {
	lsnText, ordinalText, _ := strings.Cut(text, ":")
	lsn, lsnErr := ParseLSN(lsnText)
	ordinal, ordinalErr := strconv.ParseUint(ordinalText, 10, 63)
	if lsnErr != nil || ordinalErr != nil {
		return Position{}, fmt.Errorf("%q is not a position such as 16/B374D848:3", text)
	}
	return Position{lsn, int64(ordinal)}, nil
}

// Compare orders positions as their changes were committed.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Commit, other.Commit), cmp.Compare(p.Ordinal, other.Ordinal))
}

// Before reports whether p comes before other.
func (p Position) Before(other Position) bool {
	return p.Commit < other.Commit || p.Commit == other.Commit && p.Ordinal < other.Ordinal
}

func (p Position) String() string { return string(p.Append(nil)) }

// Append appends the form of [Position.String] without allocating.
func (p Position) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(strconv.AppendUint(dst, uint64(p.Commit>>32), 16), '/')
	dst = strconv.AppendUint(dst, uint64(uint32(p.Commit)), 16)
	for i, c := range dst[start:] {
		if c >= 'a' {
			dst[start+i] = c - 'a' + 'A'
		}
	}
	return strconv.AppendInt(append(dst, ':'), p.Ordinal, 10)
}

// MarshalText gives the form of [Position.String].
func (p Position) MarshalText() ([]byte, error) { return p.Append(nil), nil }

// UnmarshalText is [ParsePosition].
func (p *Position) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePosition(string(text))
	return err
}

// Max is the later of two positions.
func (p Position) Max(other Position) Position {
	if p.Before(other) {
		return other
	}
	return p
}
