//go:build long

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestOutboxHasAtMostAThousandTopics(t *testing.T) {
	r := rig.On(t, nil, rig.OwnKafka(t, testbed.KafkaOptions{})).Set("partitions", "1")
	withOutbox(r, `contract: {on_violation: dead-letter}`).SQL(createOutbox).Start().Sync()
	r.SQL(`INSERT INTO outbox (aggregatetype, payload) SELECT g % 1001, '1' FROM generate_series(1, 1002) g`).Sync()
	require.Len(t, r.State().Logs, 1000)
	require.Len(t, r.EventsOfOutbox(r.Name+".event.1"), 2)
	require.Regexp(t, `(?s)event\.0.*has 1000 topics already.*\b1 dead letter\.`, r.Run("dead-letters", "list"))
}
