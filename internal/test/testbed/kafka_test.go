package testbed_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"pgcdc/internal/test/testbed"
)

func startKafka(t *testing.T, options testbed.KafkaOptions) *testbed.Kafka {
	t.Helper()
	testbed.SkipIfShort(t)
	kafka, err := testbed.StartKafka(options)
	require.NoError(t, err)
	t.Cleanup(kafka.Stop)
	return kafka
}

func newClient(t *testing.T, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func ping(t *testing.T, timeout time.Duration, brokers []string, options ...kgo.Opt) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	return newClient(t, brokers, options...).Ping(ctx)
}

func TestKafkaClusterSurvivesItsFaults(t *testing.T) {
	kafka := startKafka(t, testbed.KafkaOptions{
		Brokers: 3, Proxied: true,
		Settings: map[string]string{"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500"},
	})
	client := newClient(t, kafka.Brokers(), kgo.DefaultProduceTopic("t"), kgo.MetadataMinAge(100*time.Millisecond))
	created, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, -1, nil, "t")
	require.NoError(t, err)
	require.EqualValues(t, 3, created.ReplicationFactor)
	require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("first")).FirstErr())

	first := kafka.Brokers()[:1]
	kafka.Proxy(0).Cut()
	require.Error(t, ping(t, time.Minute, first))
	require.NoError(t, ping(t, time.Minute, kafka.DirectBrokers()[:1]))
	kafka.Proxy(0).Heal()

	require.NoError(t, kafka.Pause(0))
	require.Error(t, ping(t, 300*time.Millisecond, first))
	require.NoError(t, kafka.Resume(0))
	require.NoError(t, ping(t, time.Minute, first))

	kafka.Kill(0)
	require.Error(t, ping(t, time.Minute, first))
	require.NoError(t, kafka.Restart(0))
	require.NoError(t, ping(t, time.Minute, first))
	second, err := client.ProduceSync(t.Context(), kgo.StringRecord("second")).First()
	require.NoError(t, err)
	require.EqualValues(t, 1, second.Offset)
}

func TestKafkaSecureListener(t *testing.T) {
	certs, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	kafka := startKafka(t, testbed.KafkaOptions{Security: &testbed.KafkaSecurity{
		TLS: certs, ClientAuth: true, Users: map[string]string{"cdc": "secret"}, Authorizer: true,
	}})
	ca, err := os.ReadFile(certs.CA)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca))
	pair, err := tls.LoadX509KeyPair(certs.ClientCert, certs.ClientKey)
	require.NoError(t, err)
	mutualTLS := kgo.DialTLSConfig(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}})

	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"cdc","exp":%d}`, time.Now().Unix()+3600)) + "."
	password := plain.Auth{User: "cdc", Pass: "secret"}.AsMechanism()
	for _, mechanism := range []sasl.Mechanism{
		password,
		scram.Auth{User: "cdc", Pass: "secret"}.AsSha256Mechanism(),
		scram.Auth{User: "cdc", Pass: "secret"}.AsSha512Mechanism(),
		oauth.Auth{Token: token}.AsMechanism(),
	} {
		require.NoError(t, ping(t, time.Minute, kafka.SecureBrokers(), mutualTLS, kgo.SASL(mechanism)), mechanism.Name())
	}
	wrong := kgo.SASL(plain.Auth{User: "cdc", Pass: "wrong"}.AsMechanism())
	require.ErrorIs(t, ping(t, time.Minute, kafka.SecureBrokers(), mutualTLS, wrong), kerr.SaslAuthenticationFailed)
	require.Error(t, ping(t, time.Minute, kafka.SecureBrokers(), kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(password)))

	_, err = kadm.NewClient(newClient(t, kafka.SecureBrokers(), mutualTLS, kgo.SASL(password))).CreateTopic(t.Context(), 1, 1, nil, "t")
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	_, err = kadm.NewClient(newClient(t, kafka.Brokers())).CreateTopic(t.Context(), 1, 1, nil, "t")
	require.NoError(t, err)
}
