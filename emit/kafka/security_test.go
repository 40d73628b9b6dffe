package kafka

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgcdc/internal/test/testbed"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

func login(t *testing.T, name, user, secret string) sasl.Mechanism {
	mechanism, err := Mechanism(name, user, func() (string, error) { return secret, nil })
	require.NoError(t, err)
	return mechanism
}

func secured(t *testing.T, mechanism sasl.Mechanism) *Client {
	brokers := broker(t).SecureBrokers()
	return dial(t, Config{Brokers: brokers, TLS: trusting(t, shared.certificates), SASL: mechanism})
}

func token(user string, life time.Duration) string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())) + "."
}

func (b *bench) allow(user string, acl *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
	results, err := b.admin().CreateACLs(b.ctx, acl.Allow("User:"+user).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...))
	require.NoError(b.t, err)
	for _, result := range results {
		require.NoError(b.t, result.Err)
	}
}

// eventually allows for the moment that an ACL takes to reach the broker.
func eventually(t *testing.T, call func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { require.NoError(t, call()) }, 10*time.Second, 10*time.Millisecond)
}

func TestSASL(t *testing.T) {
	b := onKafka(t)
	topic := b.topic(1, nil)
	b.allow("alice", kadm.NewACLs().Topics(topic.Name), kadm.OpWrite)
	for name, secrets := range map[string]struct{ right, wrong string }{
		"plain":         {password, password + "?"},
		"scram-sha-256": {password, password + "?"},
		"SCRAM-SHA-512": {password, password + "\n"},
		"oauthbearer":   {token("alice", time.Hour), token("alice", -time.Hour)},
	} {
		client := secured(t, login(t, name, "alice", secrets.right))
		eventually(t, func() error { return second(client.Append(b.ctx, topic.Name, nil, []byte(name))) })
		_, err := secured(t, login(t, name, "alice", secrets.wrong)).Offsets(b.ctx, topic.Name)
		requirePermanent(t, err)
		require.NotContains(t, err.Error(), secrets.wrong)
	}
	require.Len(t, b.witnessed(topic)[0], 4)

	requirePermanent(t, second(Mechanism("gssapi", "alice", nil)), "gssapi")
	requirePermanent(t, second(Mechanism("plain", "", nil)), "user")
	failing, err := Mechanism("plain", "alice", func() (string, error) { return "", errors.New("vault is down") })
	require.NoError(t, err)
	_, err = secured(t, failing).Offsets(b.ctx, topic.Name)
	requireTransient(t, err)
	require.ErrorContains(t, err, "vault is down")
}

func second[T any](_ T, err error) error { return err }

func TestExpiringSessionCostsNoCommit(t *testing.T) {
	b := onKafka(t)
	topic, id := b.topic(1, nil), unique()
	b.allow("alice", kadm.NewACLs().Topics(topic.Name).TransactionalIDs(id), kadm.OpWrite)
	var logins atomic.Int32
	mechanism, err := Mechanism("oauthbearer", "", func() (string, error) {
		logins.Add(1)
		return token("alice", 3*time.Second), nil
	})
	require.NoError(t, err)
	client := secured(t, mechanism)
	eventually(t, func() error {
		return errors.Join(client.CheckTransactions(b.ctx, id), second(client.Offsets(b.ctx, topic.Name)))
	})
	producer, err := client.NewProducer(b.ctx, id)
	require.NoError(t, err)
	for start := logins.Load(); logins.Load() < start+2; {
		require.NoError(t, producer.Commit(b.ctx, holding(topic, "x")))
	}
}

func TestMismatchedListeners(t *testing.T) {
	cluster, alice := broker(t), login(t, "plain", "alice", password)
	trusted, wrongName := trusting(t, shared.certificates), trusting(t, shared.certificates)
	wrongName.ServerName = "other.example"
	for mention, config := range map[string]Config{
		"expects TLS":       {Brokers: cluster.SecureBrokers(), SASL: alice},
		"requires SASL":     {Brokers: cluster.SecureBrokers(), TLS: trusted},
		"unknown authority": {Brokers: cluster.SecureBrokers(), TLS: &tls.Config{}, SASL: alice},
		"other.example":     {Brokers: cluster.SecureBrokers(), TLS: wrongName, SASL: alice},
		"turn SASL off":     {Brokers: cluster.DirectBrokers(), SASL: alice},
		"host:port":         {Brokers: []string{"127.0.0.1"}},
		"no Kafka broker":   {},
	} {
		requirePermanent(t, second(dial(t, config).Offsets(t.Context(), "t")), mention)
	}

	// A restarting broker looks the same as these, so they only carry advice.
	web := httptest.NewUnstartedServer(nil)
	web.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n")) }
	web.Start()
	defer web.Close()
	nobody, err := testbed.FreeAddr()
	require.NoError(t, err)
	for mention, config := range map[string]Config{
		"TLS and SASL settings":   {Brokers: cluster.DirectBrokers(), TLS: trusted},
		"not in Kafka's protocol": {Brokers: []string{web.Listener.Addr().String()}},
		"connection refused":      {Brokers: []string{nobody}},
	} {
		_, err := dial(t, config).Offsets(t.Context(), "t")
		requireTransient(t, err)
		require.ErrorContains(t, err, mention)
	}
	_, err = dial(t, Config{Brokers: append(cluster.DirectBrokers(), nobody)}).DescribeTopics(t.Context(), "t")
	require.NoError(t, err, "one good seed is enough")
}

func TestMutualTLSAndAnImpossibleTransactionLog(t *testing.T) {
	certificates, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	cluster := startKafka(t, testbed.KafkaOptions{
		Settings: map[string]string{"transaction.state.log.replication.factor": "3"},
		Security: &testbed.KafkaSecurity{TLS: certificates, ClientAuth: true},
	})
	config := Config{Brokers: cluster.SecureBrokers(), TLS: trusting(t, certificates)}
	for range 20 {
		requirePermanent(t, second(dial(t, config).DescribeTopics(t.Context(), "t")), "client certificate")
	}

	pair, err := tls.LoadX509KeyPair(certificates.ClientCert, certificates.ClientKey)
	require.NoError(t, err)
	config.TLS.Certificates = []tls.Certificate{pair}
	client := dial(t, config)
	require.NoError(t, second(client.EnsureTopics(t.Context(), TopicSpec{Name: "t"})))
	requirePermanent(t, client.CheckTransactions(t.Context(), "id"), "factor is 3", "transaction.state.log.replication.factor")
	requirePermanent(t, second(client.NewProducer(t.Context(), "id")), "factor is 3")
}

// Each call is refused with the name of the ACL that it lacks, and works once that alone is added.
func TestLeastACLs(t *testing.T) {
	b := onKafka(t)
	bob, ctx := secured(t, login(t, "scram-sha-512", "bob", password)), b.ctx
	name, id, group, existing := unique(), unique(), unique(), b.topic(1, nil).Name
	topic := func(name string) *kadm.ACLBuilder { return kadm.NewACLs().Topics(name) }
	needs := func(call func() error, mention string, acl *kadm.ACLBuilder, operation kadm.ACLOperation) {
		t.Helper()
		requirePermanent(t, call(), mention)
		b.allow("bob", acl, operation)
		eventually(t, func() error {
			if err := call(); err != nil && strings.Contains(err.Error(), mention) {
				return err
			}
			return nil
		})
	}

	reuse := func() error { return second(bob.EnsureTopics(ctx, TopicSpec{Name: existing})) }
	needs(reuse, "ACL Describe on this topic", topic(existing), kadm.OpDescribe)
	needs(reuse, "ACL DescribeConfigs on this topic", topic(existing), kadm.OpDescribeConfigs)
	require.NoError(t, reuse())

	create := func() error { return second(bob.EnsureTopics(ctx, TopicSpec{Name: name})) }
	b.allow("bob", topic(name), kadm.OpDescribeConfigs)
	needs(create, "ACL Describe on this topic", topic(name), kadm.OpDescribe)
	needs(create, "ACL Create on this topic", topic(name), kadm.OpCreate)
	require.NoError(t, create())

	check := func() error { return bob.CheckTransactions(ctx, id) }
	requirePermanent(t, second(bob.NewProducer(ctx, id)), id, "ACL Write on this transactional id")
	b.allow("bob", kadm.NewACLs().TransactionalIDs(id), kadm.OpDescribe)
	eventually(t, func() error { return second(bob.transactionCoordinator(ctx, id)) })
	needs(check, "ACL Write on this transactional id", kadm.NewACLs().TransactionalIDs(id), kadm.OpWrite)
	require.NoError(t, check())

	commit := func() error {
		producer, err := bob.NewProducer(ctx, id)
		if err != nil {
			return err
		}
		return producer.Commit(ctx, holding(&Topic{Name: name, Partitions: 1}, "x"))
	}
	requirePermanent(t, second(bob.Append(ctx, name, nil, nil)), name, "ACL Write on this topic")
	needs(commit, "ACL Write on this topic", topic(name), kadm.OpWrite)
	require.NoError(t, commit())

	move := func() error { return bob.MoveGroup(ctx, group, map[string][]int64{name: {0}}) }
	needs(move, "ACL Read on this group", kadm.NewACLs().Groups(group), kadm.OpRead)
	requirePermanent(t, move(), name, "ACL Read on this topic")
	read := func() error { return bob.Read(ctx, name, 0, 0, 1, func(Record) error { return nil }) }
	needs(read, "ACL Read on this topic", topic(name), kadm.OpRead)
	require.NoError(t, errors.Join(read(), move()))

	remove := func() error { return bob.DeleteTopics(ctx, name) }
	needs(remove, "ACL Delete on this topic", topic(name), kadm.OpDelete)
	require.ErrorIs(t, second(b.Offsets(ctx, name)), ErrNoTopic)
}
