package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

func TestTablesOfFollowsARelation(t *testing.T) {
	const oid = 7
	s := state.New()
	root, detached := s.Table(record.Table{Schema: "public", Name: "events"}), s.Table(record.Table{Schema: "public", Name: "old_events"})
	root.Leaves = map[uint32]state.Spans{oid: {{From: 1, To: 5}}}
	detached.History = catalog.History{{Number: 1, Shape: catalog.Shape{OID: oid}}}
	for _, table := range []*state.Table{root, detached, root} {
		s.Touch(table)
	}
	require.Equal(t, []*state.Table{root, detached}, s.TablesOf(oid))
	require.Empty(t, s.TablesOf(oid+1))

	delete(root.Leaves, oid)
	require.Equal(t, []*state.Table{detached}, s.TablesOf(oid))
	s.Remove(detached)
	require.Empty(t, s.TablesOf(oid))
}
