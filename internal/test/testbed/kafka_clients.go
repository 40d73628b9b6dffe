package testbed

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Settings are pgcdc's, by their keys in the manual.
type Settings map[string]string

// Variables gives the settings as pgcdc takes them from its environment.
func (s Settings) Variables() (variables []string) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		variables = append(variables, "PGCDC_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+s[key])
	}
	return variables
}

// HasUser reports whether clients log in as [ClientName], and so need [Kafka.Grant].
func (k *Kafka) HasUser() bool { return k.security != nil && k.security.Users[ClientName] != "" }

func (k *Kafka) encrypted() bool { return k.security != nil && k.security.TLS != nil }

// Settings have pgcdc reach the cluster in the most secure way that it offers.
func (k *Kafka) Settings() Settings {
	if !k.encrypted() {
		return Settings{"kafka": strings.Join(k.Brokers(), ",")}
	}
	settings := Settings{"kafka": strings.Join(k.SecureBrokers(), ","), "kafka_tls.ca": k.security.TLS.CA}
	if k.HasUser() {
		settings["kafka_sasl.mechanism"], settings["kafka_sasl.user"], settings["kafka_sasl.password"] = "scram-sha-512", ClientName, k.security.Users[ClientName]
	}
	return settings
}

// javaSettings are the same for a Java client.
func (k *Kafka) javaSettings() map[string]string {
	settings := map[string]string{"bootstrap.servers": k.Settings()["kafka"]}
	if k.encrypted() {
		settings["security.protocol"], settings["ssl.truststore.type"], settings["ssl.truststore.location"] = "SSL", "PEM", k.security.TLS.CA
	}
	if k.HasUser() {
		settings["security.protocol"], settings["sasl.mechanism"] = "SASL_SSL", "SCRAM-SHA-512"
		settings["sasl.jaas.config"] = fmt.Sprintf("org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;",
			ClientName, k.security.Users[ClientName])
	}
	return settings
}

// ClientOptions are the same for franz-go, on a cluster with TLS and a user.
func (k *Kafka) ClientOptions() ([]kgo.Opt, error) {
	authority, err := os.ReadFile(k.security.TLS.CA)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	login := scram.Auth{User: ClientName, Pass: k.security.Users[ClientName]}
	return []kgo.Opt{kgo.SeedBrokers(k.SecureBrokers()...), kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(login.AsSha512Mechanism())}, err
}
