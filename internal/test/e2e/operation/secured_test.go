package operation_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// Every secret, right or wrong, holds this word, so that one search finds a leak.
const (
	secretWord       = "hush"
	postgresPassword = secretWord + "-postgres"
	kafkaPassword    = secretWord + "-kafka"
	registryPassword = secretWord + "-registry"
	registryToken    = secretWord + "-token"
)

// secured is a Postgres, a broker and a registry that each demand a client
// certificate and a login. The test's own clients go around that.
type secured struct {
	certificates *testbed.Certificates
	postgres     *testbed.Postgres
	kafka        *testbed.Kafka
	registry     *testbed.Registry
	registryURL  string
}

// startSecured makes users in Kafka. Roles of the same names must log in to Postgres.
func startSecured(t *testing.T, users ...string) *secured {
	certificates, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	passwords, roles := map[string]string{}, strings.Join(users, ",")
	for _, user := range users {
		passwords[user] = kafkaPassword
	}
	s := &secured{certificates: certificates}
	s.postgres = rig.OwnPostgres(t, testbed.PostgresOptions{TLS: certificates, HBA: []string{
		"hostssl all " + roles + " all scram-sha-256 clientcert=verify-ca",
		"host all " + roles + " all reject",
	}})
	s.kafka = rig.OwnKafka(t, testbed.KafkaOptions{
		Security: &testbed.KafkaSecurity{TLS: certificates, ClientAuth: true, Users: passwords, Authorizer: true},
	})
	s.registry, err = testbed.StartRegistry()
	require.NoError(t, err)
	t.Cleanup(s.registry.Stop)
	s.registryURL = startFront(t, certificates, s.registry.URL())
	return s
}

func startFront(t *testing.T, certificates *testbed.Certificates, registry string) (address string) {
	target, err := url.Parse(registry)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
	}}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if credentials := r.Header.Get("Authorization"); password != registryPassword && credentials != "Bearer "+registryToken {
			http.Error(w, "refused: "+password+credentials, http.StatusUnauthorized) // as a careless gateway would
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	pair, err := tls.LoadX509KeyPair(certificates.ServerCert, certificates.ServerKey)
	require.NoError(t, err)
	authority, err := os.ReadFile(certificates.CA)
	require.NoError(t, err)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	require.True(t, front.TLS.ClientCAs.AppendCertsFromPEM(authority))
	front.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	front.StartTLS()
	t.Cleanup(front.Close)
	return front.URL
}

// newRig makes a rig whose pgcdc has certificates and users, but no secrets yet.
func (s *secured) newRig(t *testing.T, user string) *rig.Rig {
	r := rig.On(t, s.postgres, s.kafka)
	r.Set("postgres", s.postgresURL(r, user, s.trusting(s.certificates.CA)+s.identifying()))
	r.Set("kafka_sasl.user", user).Set("kafka_tls.cert", s.certificates.ClientCert).Set("kafka_tls.key", s.certificates.ClientKey)
	return r
}

func (s *secured) postgresURL(r *rig.Rig, login, parameters string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?%s", login, s.postgres.Addr(), r.Name, parameters)
}

func (s *secured) trusting(authority string) string {
	return "sslmode=verify-full&sslrootcert=" + url.QueryEscape(authority)
}

func (s *secured) identifying() string {
	return "&sslcert=" + url.QueryEscape(s.certificates.ClientCert) + "&sslkey=" + url.QueryEscape(s.certificates.ClientKey)
}

// useRegistry sends pgcdc through the front.
func (s *secured) useRegistry(r *rig.Rig) {
	r.Set("registry", s.registryURL).Set("registry_tls.ca", s.certificates.CA)
	r.Set("registry_tls.cert", s.certificates.ClientCert).Set("registry_tls.key", s.certificates.ClientKey)
}

func unsignedToken(user string, life time.Duration) string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())) + "."
}
