package operation_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

func TestSecuredServers(t *testing.T) {
	t.Parallel()
	s := startSecured(t, "owner", "reader", "stranger")
	t.Run("an owning role, with secrets in files", s.testOwner)
	t.Run("a role that owns nothing, with secrets in variables", s.testReader)
	t.Run("refusals", s.testRefusals)
	requireNoSecretInTopics(t, s.kafka)
}

func (s *secured) testOwner(t *testing.T) {
	r := s.newRig(t, "owner")
	grantInPostgres(r, testbed.OwningRole, "owner", postgresPassword)
	grantInKafka(r, "run", "owner", r.Name)
	s.useRegistry(r)
	r.Set("postgres_password_file", secretFile(t, postgresPassword)).Set("registry_auth.token_file", secretFile(t, registryToken))

	r.Set("kafka_sasl.mechanism", "scram-sha-512").Set("kafka_sasl.password_file", secretFile(t, kafkaPassword))
	exercise(r, s.registry.URL())

	token := unsignedToken("owner", time.Hour)
	r.Set("kafka_sasl.mechanism", "oauthbearer").Set("kafka_sasl.password_file", secretFile(t, token))
	exercise(r, s.registry.URL())
	require.NotContains(t, r.Process.Log(), token)

	exerciseCommands(r, "owner")
}

func (s *secured) testReader(t *testing.T) {
	r := s.newRig(t, "reader").Set("publication", "shop_changes")
	grantInPostgres(r, testbed.ReadingRole, "reader", postgresPassword)
	grantInKafka(r, "run", "reader", r.Name)
	s.useRegistry(r)
	r.Set("postgres", s.postgresURL(r, "reader:"+postgresPassword, s.trusting(s.certificates.CA)+s.identifying()))
	r.Set("registry_auth.user", "reader").Set("registry_auth.password", registryPassword).Set("kafka_sasl.password", kafkaPassword)

	for _, mechanism := range []string{"plain", "scram-sha-256"} {
		exercise(r.Set("kafka_sasl.mechanism", mechanism), s.registry.URL())
	}
}

// exercise runs pgcdc through all that needs a privilege: a copy, the stream, a
// value read back from the table, a sweep and the replay window.
func exercise(r *rig.Rig, registry string) {
	r.T.Helper()
	const insert = `INSERT INTO orders SELECT coalesce(max(id), 0) + 1, repeat('long', 3000) FROM orders`
	r.SQL(insert).Start().Sync()
	r.SQL(`TRUNCATE orders`, insert, insert).Sync().Stop()
	requireQuiet(r)
	r.SQL(`UPDATE orders SET id = id + 10`).Start().Sync()

	reader := audit.Reader{Brokers: r.Kafka.DirectBrokers(), Registry: registry}
	events, err := reader.Read(r.T.Context(), r.Name+".public.orders")
	require.NoError(r.T, err)
	differences, err := audit.Compare(r.T.Context(), r.Conn(), "public.orders", events)
	require.NoError(r.T, err)
	require.Empty(r.T, differences)
	require.Equal(r.T, 2, rig.Query[int](r, `SELECT count(*) FROM pg_replication_slots WHERE database = current_database()`))
	require.NotContains(r.T, r.Run("check"), secretWord)
	requireQuiet(r.Stop())
}

// exerciseCommands runs the other commands, which fail only for the further ACLs that the manual lists.
func exerciseCommands(r *rig.Rig, user string) {
	r.T.Helper()
	from := rig.Query[string](r.Start().Sync(), `SELECT pg_current_wal_lsn()::text`)
	r.SQL(`INSERT INTO orders VALUES (100, 'latest')`).Sync()
	require.Contains(r.T, r.Run("tail", "--from", from), "note=latest")
	require.NotContains(r.T, r.Run("status", "--json"), secretWord)
	r.Run("verify")

	needs := func(listed, name string, args ...string) {
		r.T.Helper()
		require.Contains(r.T, r.Fails(1, args...), "ACL")
		grantInKafka(r, listed, user, name)
		r.Run(args...)
	}
	spill := filepath.Join(r.T.TempDir(), "spill")
	r.Run("export", "--dir", spill)
	needs("run", "loaded", "load", spill, "--prefix", "loaded")
	needs("run", "replayed", "replay", "--from", from, "--prefix", "replayed")
	needs("seek --group billing", r.Name, "seek", "--group", "billing", "--lsn", from)
	r.Run("snapshot", "orders")
	r.Run("export", "--dir", spill+"2") // the point just after a copy is outside it

	requireNoSecretInTopics(r.T, r.Stop().Kafka)
	needs("drop --topics", r.Name, "drop", "--topics", "--yes")
}

func requireQuiet(r *rig.Rig) {
	r.T.Helper()
	for _, unwanted := range []string{secretWord, "permission denied", "Authorization Failed", "waiting to recover"} {
		require.NotContains(r.T, r.Process.Log(), unwanted)
	}
}

// testRefusals spoils one setting at a time of a pipeline that otherwise runs.
func (s *secured) testRefusals(t *testing.T) {
	r := s.newRig(t, "stranger")
	grantInPostgres(r, testbed.OwningRole, "stranger", postgresPassword)
	s.useRegistry(r)
	r.Set("postgres_password_file", secretFile(t, postgresPassword)).Set("registry_auth.token", registryToken)
	r.Set("kafka_sasl.mechanism", "scram-sha-256").Set("kafka_sasl.password", kafkaPassword)
	refused := func(mention string, flags ...string) {
		t.Helper()
		output := r.Fails(1, append([]string{"run", "--listen=off"}, flags...)...)
		require.Contains(t, output, mention, flags)
		require.NotContains(t, output, secretWord, flags)
	}
	refused("ACL")
	grantInKafka(r, "run", "stranger", r.Name)

	const wrong, untrusted = secretWord + "-wrong", "unknown authority"
	other, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	refused(untrusted, "--postgres", s.postgresURL(r, "stranger", s.trusting(other.CA)+s.identifying()))
	refused("client certificate", "--postgres", s.postgresURL(r, "stranger", s.trusting(s.certificates.CA)))
	refused("password authentication failed", "--postgres-password-file", secretFile(t, wrong))
	refused(untrusted, "--kafka-tls-ca=")
	refused("client certificate", "--kafka-tls-cert=", "--kafka-tls-key=")
	refused("password or token", "--kafka-sasl-password", wrong)
	refused("password or token", "--kafka-sasl-password", wrong, "--kafka-sasl-mechanism=plain")
	refused("password or token", "--kafka-sasl-password", unsignedToken("stranger", -time.Hour), "--kafka-sasl-mechanism=oauthbearer")
	refused(untrusted, "--registry-tls-ca=")
	refused("client certificate", "--registry-tls-cert=", "--registry-tls-key=")
	refused("401", "--registry-auth-token", wrong)
	refused("401", "--registry-auth-token=", "--registry", strings.Replace(s.registryURL, "//", "//stranger:"+wrong+"@", 1))

	r.Start("--registry-auth-token=", "--registry", strings.Replace(s.registryURL, "//", "//stranger:"+registryPassword+"@", 1)).Sync()
	requireQuiet(r.Stop())
}

func secretFile(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return path
}

// requireNoSecretInTopics reads every record, of aborted transactions too.
func requireNoSecretInTopics(t testing.TB, cluster *testbed.Kafka) {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.DirectBrokers()...), kgo.KeepControlRecords())
	require.NoError(t, err)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx)
	require.NoError(t, err)
	// Compaction leaves gaps, so a partition is read once its last offset is.
	type partition struct {
		topic  string
		number int32
	}
	unread := map[partition]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread[partition{end.Topic, end.Partition}] = end.Offset - 1
		}
	})
	require.NotEmpty(t, unread)

	client.AddConsumeTopics(slices.Collect(maps.Keys(ends))...)
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			require.NotContains(t, string(record.Key)+string(record.Value), secretWord, record.Topic)
			if at := (partition{record.Topic, record.Partition}); record.Offset >= unread[at] {
				delete(unread, at)
			}
		}
	}
}
