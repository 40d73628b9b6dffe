package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
)

const createOutbox = `CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text DEFAULT 'order', aggregateid text DEFAULT 'k', payload jsonb)`

// withOutbox has the events go to <name>.event.<aggregatetype>. more are further keys of its entry.
func withOutbox(r *rig.Rig, more string) *rig.Rig {
	return r.Configure(fmt.Sprintf(`table: {'outbox*': {outbox: {topic: '%s.event.{aggregatetype}'}, %s}}`, r.Name, more))
}

func emitEvents(from, to int) string {
	return fmt.Sprintf(`INSERT INTO outbox (payload) SELECT to_jsonb(g) FROM generate_series(%d, %d) g`, from, to)
}

func payloads(r *rig.Rig) string {
	var values []string
	for _, e := range r.EventsOfOutbox(r.Name + ".event.order") {
		values = append(values, string(e.Value))
	}
	return strings.Join(values, " ")
}

func TestEachInsertIsOneEvent(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createOutbox, emitEvents(1, 3), `CREATE TABLE t (id int PRIMARY KEY)`).Set("audit_every", "300ms")
	r.Configure(`table: {outbox: {outbox: {}, partitions: 3}}`).Start().Sync()
	require.Contains(t, r.Process.Log(), "the rows that the outbox had before are not sent table=public.outbox rows=3")
	const id, payload = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", `{"a": null, "b": [], "n": 1.10}`
	r.SQL(fmt.Sprintf(`INSERT INTO outbox VALUES ('%s', '%s', '7', '%s'); DELETE FROM outbox WHERE aggregateid = '7'`, id, r.Name, payload),
		`ALTER TABLE outbox ALTER aggregatetype SET DEFAULT '`+r.Name+`'; INSERT INTO outbox (aggregateid) VALUES ('7')`, `UPDATE outbox SET payload = '0'`)
	for i, migration := range []string{
		`ALTER TABLE outbox ADD z int DEFAULT 1`, `ALTER TABLE outbox ALTER payload TYPE text`, `ALTER TABLE outbox DROP CONSTRAINT outbox_pkey, ADD PRIMARY KEY (id, z)`,
		`ALTER TABLE outbox RENAME payload TO body`, `TRUNCATE outbox`, `ALTER TABLE outbox ALTER body TYPE bytea USING body::bytea`,
	} {
		r.SQL(migration, fmt.Sprintf(`INSERT INTO outbox VALUES (DEFAULT, DEFAULT, '7', '%d')`, i)).Sync()
	}
	events := r.Kill().Start().Sync().EventsOfOutbox("outbox.event." + r.Name)
	var values []string
	for _, e := range events {
		require.Equal(t, []any{"7", events[0].Partition}, []any{string(e.Key), e.Partition})
		values = append(values, string(e.Value))
	}
	require.Equal(t, []string{payload, "", "0", "1", "2", "3", "4", "5"}, values)
	require.Nil(t, events[1].Value)
	require.Equal(t, id, string(events[0].Header("id")))
	require.Equal(t, "delete", topicSetting(r, "outbox.event."+r.Name, "cleanup.policy"))

	r.Run("status")
	r.Run("check")
	r.Run("verify")
	for _, command := range [][]string{{"snapshot", "outbox"}, {"verify", "--repair", "outbox"}, {"export", "outbox", "--dir", t.TempDir() + "/x"}} {
		require.Contains(t, r.Fails(1, command...), "is an outbox")
	}
	require.Contains(t, r.Stop().Run("drop", "--topics", "--yes"), "outbox.event."+r.Name)
}

func kafkaAdmin(r *rig.Rig) *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka.Brokers()...))
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func topicSetting(r *rig.Rig, topic, name string) string {
	configs, err := kafkaAdmin(r).DescribeTopicConfigs(r.T.Context(), topic)
	require.NoError(r.T, err)
	for _, c := range configs[0].Configs {
		if c.Key == name {
			return c.MaybeValue()
		}
	}
	return ""
}

func TestEarlierRowsAreSentOnceAndFirst(t *testing.T) {
	t.Parallel()
	r := withOutbox(rig.New(t), `snapshot: {initial: true}`)
	r.SQL(createOutbox, emitEvents(1, 2), emitEvents(3, 4), `DELETE FROM outbox WHERE payload = '1'`, `VACUUM outbox`, emitEvents(5, 5),
		`INSERT INTO outbox (aggregatetype, payload) VALUES ('a b', '0')`, emitEvents(6, 7))

	// A row with an illegal topic interrupts them.
	require.Contains(t, r.Launch().Exits(1), `.event.a b"`)
	require.Equal(t, "2 3 4 5", payloads(r))
	r.SQL(emitEvents(8, 9), `DELETE FROM outbox WHERE payload IN ('0', '2', '9')`, `UPDATE outbox SET aggregateid = 'k' WHERE payload = '8'`)
	r.Start().Sync().SQL(emitEvents(10, 10)).Sync().Kill().Start().Sync()
	require.Equal(t, "2 3 4 5 6 7 8 9 10", payloads(r))
	events := r.EventsOfOutbox(r.Name + ".event.order")
	for i := 1; i < len(events); i++ {
		require.Equal(t, 1, events[i].Position.Compare(events[i-1].Position))
		require.Equal(t, i < 6, events[i].Header("pgcdc.op") != nil)
	}

	// Under another name they are not new.
	r.SQL(`ALTER TABLE outbox RENAME TO outbox2; INSERT INTO outbox2 (payload) VALUES ('11')`).Sync()
	require.Equal(t, "2 3 4 5 6 7 8 9 10 11", payloads(r))
	r.Run("status")
}

func TestEventsThatNameAWrongTopic(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createOutbox, `CREATE TABLE t (id int PRIMARY KEY)`)
	settings := `table: {outbox: {outbox: {topic: '{aggregatetype}'}, contract: {on_violation: %s}}}`
	r.Configure(fmt.Sprintf(settings, "stop")).Start().Sync()
	insert := func(topic string) {
		r.SQL(fmt.Sprintf(`INSERT INTO outbox (aggregatetype, payload) VALUES (%s, '1')`, strings.ReplaceAll(topic, "$", r.Name)))
	}
	insert(`'$.event.order'`)
	r.Sync().Await("the replay window is open", func() bool { return len(r.State().Window) > 0 })
	start := rig.Query[string](r, `SELECT pg_current_wal_lsn()::text`)
	for name, settings := range map[string]map[string]*string{".a.b": nil, ".compacted": {"cleanup.policy": new("compact")}, ".small": {"max.message.bytes": new("700")}} {
		_, err := kafkaAdmin(r).CreateTopic(t.Context(), 1, 1, settings, r.Name+name)
		require.NoError(t, err)
	}
	wrong := map[string]string{
		`NULL`: "is NULL", `''`: "is empty", `E'a\033[2Jb'`: "is not made of letters", `repeat('a', 250)`: "longer than", `'__consumer_offsets'`: "topics of Kafka",
		`'$.state'`: "for itself", `'$_transaction'`: "for itself", `'$.public.t'`: "table public.t has", `'$.event_order'`: "differs only in",
		`'$.a_b'`: "the cluster has a topic", `'$.compacted'`: "it is compacted", `'$.small'`: "takes 700 B",
	}
	for topic := range wrong {
		insert(topic)
	}
	insert(`'$.event.order'`)
	require.Contains(t, r.Exits(1), "on_violation")
	require.Equal(t, "1", payloads(r))

	r.Configure(fmt.Sprintf(settings, "dead-letter")).Start().Sync()
	require.Equal(t, "1 1", payloads(r))
	letters := r.Run("dead-letters", "list")
	for _, cause := range wrong {
		require.Contains(t, letters, cause)
	}
	require.Contains(t, letters, fmt.Sprint(len(wrong), " dead letters"))
	require.NotContains(t, letters+r.Process.Log(), "\033")
	require.Empty(t, r.Records(r.Name+".public.t"))
	require.Contains(t, r.Fails(1, "dead-letters", "retry"), "is an outbox")
	require.Contains(t, r.Run("replay", "--from", start, "--prefix", r.Name+"-again"), "replayed 1 row ")
}

func TestOutboxLosesNothingToAMigrationAndNamesAGap(t *testing.T) {
	t.Parallel()
	r := withOutbox(rig.New(t), "").SQL(createOutbox).Set("messages", "*").Start().Sync()
	r.SQL(emitEvents(1, 1), `ALTER TABLE outbox DROP aggregateid`, emitEvents(2, 2))
	require.Contains(t, r.Exits(1), "its events need aggregateid")
	r.Configure(fmt.Sprintf(`table: {outbox: {outbox: {topic: '%s.event.order', key: aggregatetype}, snapshot: {initial: true}}}`, r.Name)).Start().Sync()
	require.Equal(t, "1 2", payloads(r))
	r.Run("status")

	dropSlot := func() {
		r.Stop().Await("the slot is dropped", func() bool {
			return r.Postgres.Exec(r.Name, `SELECT pg_drop_replication_slot('pgcdc_`+r.Name+`')`) == nil
		})
	}
	dropSlot()
	r.SQL(emitEvents(3, 3)).Start("--recover").Sync().SQL(emitEvents(4, 4)).Sync()
	require.Equal(t, "1 2 4", payloads(r))
	require.Contains(t, r.Process.Log(), "the messages and transactions of the gap are missing")
	require.Regexp(t, `its events from 20\S+ to 20\S+ may be missing, since there was a gap in the stream, from \S+/\S+ to \S+/`, r.Fails(1, "status"))
	r.Run("schema", "accept", "outbox")

	r.Stop().SQL(`ALTER TABLE outbox RENAME TO old; CREATE TABLE outbox (LIKE old INCLUDING ALL); DROP TABLE old`, emitEvents(5, 5)).Start().Sync()
	require.Contains(t, r.Fails(1, "status"), "may be missing, since another table took its name")
	require.Equal(t, "1 2 4", payloads(r))
	r.Run("schema", "accept", "outbox")

	// The alarm is raised also if the table has another name after the gap.
	dropSlot()
	withOutbox(r, "").SQL(`ALTER TABLE outbox ADD aggregateid text; ALTER TABLE outbox RENAME TO outbox2`).Start("--recover").Sync()
	require.Contains(t, r.Fails(1, "status"), "may be missing, since there was a gap")
}

func TestTableBecomesAnOutboxAndBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createOutbox, emitEvents(1, 1)).Start().Sync().Stop()
	withOutbox(r, `snapshot: {initial: true}`).SQL(emitEvents(2, 2)).Start().Sync().Stop()
	require.Equal(t, "2", payloads(r))
	require.Len(t, r.Records(r.Name+".public.outbox"), 1)
	r.Configure(`{}`).SQL(emitEvents(3, 3)).Start().Sync().Equal("public.outbox")
	require.Equal(t, "2", payloads(r))
}

func TestEarlierRowsOfAnOpenTransactionAreSent(t *testing.T) {
	t.Parallel()
	require.Equal(t, "1", besideAnOpenInsert(t))
}

func TestRowThatIsBothReadAndStreamedIsSentOnce(t *testing.T) {
	t.Parallel()
	require.ElementsMatch(t, []string{"1", "2"}, strings.Fields(besideAnOpenInsert(t, emitEvents(2, 2))))
}

// besideAnOpenInsert publishes an outbox while event 1 is not committed, and runs some SQL before it is.
func besideAnOpenInsert(t *testing.T, sql ...string) (sent string) {
	r := withOutbox(rig.New(t), `snapshot: {initial: true}`).Set("exclude", "outbox").SQL(createOutbox, `CREATE TABLE outbox0 (LIKE outbox INCLUDING ALL)`).Start().Sync().Stop()
	open, err := r.Connect().Begin(t.Context())
	require.NoError(t, err)
	_, err = open.Exec(t.Context(), emitEvents(1, 1))
	require.NoError(t, err)
	r.Set("exclude", "").Start().AwaitRunning("the outbox has a version", func() bool { return r.Table("public.outbox") != nil && r.Table("public.outbox").IsOutbox() })
	r.AwaitRunning("it waits, or has gone on", func() bool {
		s := r.State()
		return r.Table("public.outbox").Outbox.Earlier == nil || len(s.Checkpoint.Behind) > 0 && s.Checkpoint.Behind[0].Waits != ""
	})
	r.SQL(sql...)
	require.NoError(t, open.Commit(t.Context()))
	return payloads(r.Sync())
}

func TestOutboxWithoutAKeyGoesOn(t *testing.T) {
	t.Parallel()
	r := withOutbox(rig.New(t), "").SQL(createOutbox).Start().Sync().Stop()
	r.SQL(`ALTER TABLE outbox DROP CONSTRAINT outbox_pkey`, emitEvents(1, 1), `ALTER TABLE outbox ADD PRIMARY KEY (id)`, emitEvents(2, 2))
	require.Equal(t, "1 2", payloads(r.Start().Sync()))
}

func TestEarlierRowsThatCannotBeResumedRaiseTheAlarm(t *testing.T) {
	t.Parallel()
	for _, migration := range []string{`VACUUM FULL outbox`, `ALTER TABLE outbox RENAME TO outbox2`} {
		r := withOutbox(rig.New(t), `snapshot: {initial: true}`)
		r.SQL(createOutbox, emitEvents(1, 1), `INSERT INTO outbox (aggregatetype) VALUES ('a b')`, emitEvents(2, 2)).Launch().Exits(1)
		r.SQL(migration).Start().Sync()
		require.Equal(t, "1", payloads(r))
		require.Contains(t, r.Fails(1, "status"), "all but 1 of the rows that it had before may be missing", migration)
	}
}
