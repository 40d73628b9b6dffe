package decode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"pgcdc/catalog"
	"pgcdc/record"
)

// This file has the messages that pglogrepl parses. It trusts its input: it
// panics on some truncated messages, and ignores bytes left over. So each
// function here also compares the message's size with what was parsed.

// parse fills m from the rest of r.
func parse(r *reader, m pglogrepl.MessageDecoder) (size int, err error) {
	defer func() {
		if recover() != nil {
			err = errTruncated
		}
	}()
	// Without the clip, a damaged length could reach into the next message.
	body := slices.Clip(r.take(len(r.data)))
	if err := m.Decode(body); err != nil {
		return 0, fmt.Errorf("%w: %w", errTruncated, err)
	}
	return len(body), nil
}

// checkSize compares a message's size with that of its fixed-width fields and its strings.
func checkSize(size, fixed int, strings ...string) error {
	parsed := fixed
	for _, s := range strings {
		parsed += len(s) + 1
	}
	switch {
	case size < parsed:
		return errTruncated
	case size > parsed:
		return errTrailing
	}
	return nil
}

func (d *Decoder) describe(r *reader) error {
	const headBytes, columnBytes = 4 + 1 + 2, 1 + 4 + 4
	var m pglogrepl.RelationMessage
	size, err := parse(r, &m)
	if err != nil {
		return err
	}
	rel := &catalog.Relation{
		OID: m.RelationID, Name: record.Table{Schema: cmp.Or(m.Namespace, "pg_catalog"), Name: m.RelationName}, FullIdentity: m.ReplicaIdentity == 'f',
	}
	names := []string{m.Namespace, m.RelationName}
	for _, c := range m.Columns {
		names = append(names, c.Name)
		rel.Columns = append(rel.Columns, catalog.RelationColumn{
			Identity: c.Flags&1 != 0, Name: c.Name, Type: c.DataType, Modifier: c.TypeModifier,
		})
	}
	if err := checkSize(size, headBytes+columnBytes*len(m.Columns), names...); err != nil {
		return err
	}
	if d.relations == nil {
		d.relations = map[uint32]*relation{}
	}
	d.relations[rel.OID] = &relation{Relation: rel, alone: []*catalog.Relation{rel}}
	return nil
}

func (d *Decoder) truncate(r *reader) error {
	const headBytes, oidBytes = 4 + 1, 4
	if !d.open {
		return errOutside
	}
	// pglogrepl allocates whatever the count claims, so the size is checked first.
	if len(r.data) < headBytes || uint64(binary.BigEndian.Uint32(r.data)) > uint64(len(r.data)/oidBytes) {
		return errTruncated
	}
	var m pglogrepl.TruncateMessage
	size, err := parse(r, &m)
	if err != nil {
		return err
	}
	if err := checkSize(size, headBytes+oidBytes*len(m.RelationIDs)); err != nil {
		return err
	}
	d.event.Kind, d.event.Relations = Truncate, nil
	for _, oid := range m.RelationIDs {
		rel, err := d.relation(oid)
		if err != nil {
			return err
		}
		d.event.Relations = append(d.event.Relations, rel.Relation)
	}
	d.origin.Position.Ordinal++
	return nil
}

func (d *Decoder) message(r *reader) error {
	const prefixAt, lengthBytes = 1 + 8, 4
	body := r.data
	var m pglogrepl.LogicalDecodingMessage
	size, err := parse(r, &m)
	if err != nil {
		return err
	}
	// pglogrepl takes a prefix that has no end for an empty one.
	if body[prefixAt+len(m.Prefix)] != 0 {
		return errTruncated
	}
	if err := checkSize(size, prefixAt+lengthBytes+len(m.Content), m.Prefix); err != nil {
		return err
	}
	if m.Transactional != d.open {
		return nil
	}
	d.event.Kind, d.event.Prefix, d.event.Content = Message, m.Prefix, string(m.Content)
	if end := record.LSN(m.LSN); !m.Transactional {
		// The next record, which may be a commit, starts at the LSN that Postgres gives.
		d.event.Kind, d.event.Origin = LooseMessage, record.Origin{Position: record.Position{Commit: end - 1}, LSN: end}
		d.Idle(end)
	}
	return nil
}

// skipType ignores a type's name, since the catalog knows more about the type.
func skipType(r *reader) error {
	const oidBytes = 4
	var m pglogrepl.TypeMessage
	size, err := parse(r, &m)
	if err != nil {
		return err
	}
	return checkSize(size, oidBytes, m.Namespace, m.Name)
}

// skipOrigin ignores a replication origin, since changes that have one count like any other.
func skipOrigin(r *reader) error {
	const lsnBytes = 8
	var m pglogrepl.OriginMessage
	size, err := parse(r, &m)
	if err != nil {
		return err
	}
	return checkSize(size, lsnBytes, m.Name)
}
