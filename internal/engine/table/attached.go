package table

import (
	"fmt"
	"slices"

	"pgcdc/catalog"
)

// Once a stream of Postgres 14 has passed over a relation's rows, it goes on doing so after that
// relation has become a partition. Only a connection that starts after the attachment is sure to
// carry them. So the backfill that the attachment calls for waits for such a connection.

// attachedSince reports whether a relation may have become a partition since a fingerprint, which may be nil.
func attachedSince(earlier, now *catalog.Fingerprint) bool {
	links := map[uint32]string{}
	if earlier != nil {
		for _, s := range earlier.Stores {
			links[s.OID] = s.Link
		}
	}
	return slices.ContainsFunc(now.Stores, func(s catalog.Store) bool { return !s.Born && links[s.OID] != s.Link })
}

// awaitsConnection reports whether this session's stream may be passing over one of the table's partitions.
func (t *Table) awaitsConnection() bool { return t.stored.AttachedAt > t.env.streamFrom }

func (t *Table) loadAttachment() {
	if t.stored.AttachedAt > t.env.Writer.Resumed().Commit {
		t.stored.AttachedAt = 0 // it is of the history before a gap
		t.env.Writer.State().Touch(t.stored)
	}
	if t.awaitsConnection() {
		t.env.awaitsConnection = t
	}
}

// ReconnectIfDue returns a [Halt] if a table awaits a new connection, and that would read nothing
// again. A transaction that is read again could have more rows, and so other positions.
func (s *Set) ReconnectIfDue() error {
	t, writer := s.env.awaitsConnection, s.env.Writer
	if t == nil || writer.Point().OpenXID != 0 || writer.Point().Position.Before(writer.Resumed()) || len(s.Lagging(writer.Next())) > 0 {
		return nil
	}
	return Halt{fmt.Errorf("a partition was attached to %s, and Postgres 14 streams it only on a new connection", t.Name())}
}
