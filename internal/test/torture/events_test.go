//go:build torture

package torture

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

// Each event and each message takes the next number of a counter, under its lock. So the
// numbers of a key are 1, 2, 3 in the order of their commits, up to the counter's last.
const eventSchema = `
CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, payload jsonb);
CREATE TABLE private.counters (key text PRIMARY KEY, n int);
CREATE FUNCTION private.next(key text) RETURNS int LANGUAGE sql
	AS $$ INSERT INTO private.counters AS c VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET n = c.n + 1 RETURNING n $$;
CREATE FUNCTION private.emit(k int) RETURNS void LANGUAGE sql AS $$
	INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('kind' || k % 4, 'event ' || k, to_jsonb(private.next('event ' || k))) $$;
SELECT private.emit(g % 20) FROM generate_series(1, 100) g`

const (
	outboxEntry = `outbox: {outbox: {topic: '$name.event.{aggregatetype}'}, snapshot: {initial: true}, partitions: 2}`
	eventKinds  = 4
	looseTable  = "loose"
)

// judgeEvents judges the outbox, the messages and the boundaries of transactions.
func (v *verdict) judgeEvents(r *rig.Rig, l *ledger) {
	var members []audit.Member
	last, loose := map[string]int{}, map[change]int{}
	follow := func(key, number string) {
		n, _ := strconv.Atoi(number)
		v.checked["events and messages"]++
		v.count(lost, n-last[key]-1, "%s goes from %d to %d", key, last[key], n)
		v.count(duplicated, min(last[key]+1-n, 1), "%s goes from %d to %d", key, last[key], n)
		last[key] = n
	}
	for kind := range eventKinds {
		for _, e := range r.EventsOfOutbox(fmt.Sprintf("%s.event.kind%d", r.Name, kind)) {
			if follow(string(e.Key), string(e.Value)); last[string(e.Key)] > earlierEvents(string(e.Key)) {
				members = append(members, audit.Member{Collection: "public.outbox", Position: e.Position, Published: e.Timestamp})
			}
		}
	}
	var before audit.Position
	for _, m := range r.Log("message") {
		v.count(reordered, before.Compare(m.Position), "the message at %s follows %s", m.Position, before)
		if before = m.Position; m.Source.TxID == nil {
			stamp, _ := strconv.ParseInt(string(m.Message.Content), 10, 64)
			loose[change{table: looseTable, stamp: stamp}]++
			continue
		}
		follow(m.Message.Prefix, string(m.Message.Content))
		members = append(members, audit.Member{Collection: "LogicalDecodingMessage", Position: m.Position, Published: m.Timestamp, Block: m.Transaction})
	}
	for key, n := range rig.Query[map[string]int](r, `SELECT json_object_agg(key, n) FROM private.counters`) {
		v.count(lost, n-last[key], "%s ends at %d, not %d", key, last[key], n)
		v.count(invented, last[key]-n, "%s ends at %d, not %d", key, last[key], n)
	}
	v.checkLoose(l.committed(r), loose)

	for _, table := range tables {
		if table != "compacted" {
			members = append(members, audit.Members("public."+table, r.Events("public."+table))...)
		}
	}
	boundaries := r.Log("transaction")
	v.checked["transactions"] += len(boundaries) / 2
	for _, fault := range audit.CheckTransactions(boundaries, members, "public.compacted") {
		v.count(miscounted, 1, "%s", fault)
	}
}

// earlierEvents is how many a key has before the pipeline starts.
func earlierEvents(key string) int {
	if k, _ := strconv.Atoi(strings.TrimPrefix(key, "event ")); k < 20 {
		return 5
	}
	return 0
}

// checkLoose requires those messages that a later commit has made durable. A crash may have taken any other.
func (v *verdict) checkLoose(committed, published map[change]int) {
	for c := range committed {
		if c.table == looseTable {
			v.checked["loose messages"]++
			v.count(lost, 1-published[c], "%v", c)
		}
	}
	for c, n := range published {
		v.count(duplicated, n-1, "%v", c)
	}
}

// The replica notes each commit that has touched the accounts, and what they then add up to.
const replicaSchema = `
CREATE TABLE accounts (id bigint PRIMARY KEY, stamp bigint, balance int, body text);
CREATE TABLE items (LIKE accounts INCLUDING ALL);
CREATE TABLE emptied (LIKE accounts INCLUDING ALL);
CREATE TABLE sums (xid xid8 PRIMARY KEY, total bigint);
CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO sums SELECT pg_current_xact_id(), sum(balance) FROM accounts ON CONFLICT DO NOTHING; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER add_up AFTER INSERT ON accounts DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION add_up()`

// startReplica runs the example consumer, and kills it every few seconds. The function that it
// returns waits until the replica is equal, and judges it.
func (tr *trial) startReplica() (judge func(*verdict)) {
	replica, program := rig.On(tr.T, tr.Postgres, tr.Kafka).SQL(replicaSchema), buildProgram(tr.T, "./examples/atomic")
	ctx, stop := context.WithCancel(tr.T.Context())
	done := make(chan error, 1)
	go func() {
		var err error
		for random := rand.New(rand.NewPCG(tr.seed, 200)); ctx.Err() == nil && err == nil; time.Sleep(200 * time.Millisecond) {
			var p *testbed.Process
			p, err = testbed.StartProcess(program, []string{
				"-brokers", strings.Join(tr.Kafka.DirectBrokers(), ","), "-name", tr.Name, "-target", replica.URL(), "public.accounts", "public.items", "public.emptied",
			})
			if err == nil {
				_, _ = p.Wait(time.Duration(2+random.IntN(5)) * time.Second)
				p.Kill()
			}
		}
		done <- err
	}()
	return func(v *verdict) {
		const digest = `SELECT md5(string_agg(concat_ws(' ', t, id, stamp, balance, body), ',' ORDER BY t, id)) FROM (SELECT 1 t, id, stamp, balance, body FROM accounts
			UNION ALL SELECT 2, id, stamp, balance, body FROM items UNION ALL SELECT 3, id, stamp, balance, body FROM emptied UNION ALL SELECT 4, 0, 0, 0, '') rows`
		tr.Await("the replica is equal", func() bool { return rig.Query[string](replica, digest) == rig.Query[string](tr.Rig, digest) })
		stop()
		require.NoError(tr.T, <-done)
		v.checked["transactions in the replica"] += rig.Query[int](replica, `SELECT count(*) FROM sums`)
		v.count(unbalanced, rig.Query[int](replica, `SELECT count(*) FROM sums WHERE total <> 0`), "in the replica")
	}
}
