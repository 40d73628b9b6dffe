package brokers_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

// tools has the main class of each script that Kafka ships.
var tools = map[string]string{"kafka-configs.sh": "org.apache.kafka.tools.ConfigCommand", "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand"}

// fix runs the command in a finding's fix as it is printed, and waits until check
// no longer has the finding.
func (b *bench) fix(f finding) {
	b.T.Helper()
	start := strings.Index(f.Fix, "kafka-")
	require.GreaterOrEqual(b.T, start, 0, "the fix has no command: %s", f.Fix)
	command, _, _ := strings.Cut(f.Fix[start:], "   (")
	shell := exec.CommandContext(b.T.Context(), "sh", "-c", command)
	shell.Dir = b.toolbox()
	shell.Env = append(os.Environ(), "PATH="+shell.Dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	require.NoError(b.T, err, "%s\n%s", command, output)
	b.Await("the finding has gone", func() bool { return !slices.Contains(b.findings(), f) })
}

// toolbox makes an administrator's folder, with Kafka's scripts and a login.
func (b *bench) toolbox() string {
	java, err := testbed.Java()
	require.NoError(b.T, err)
	jars, err := testbed.FetchJars("kafka-tools-"+testbed.KafkaVersion,
		"org.apache.kafka:kafka-tools:"+testbed.KafkaVersion, "org.apache.kafka:kafka_2.13:"+testbed.KafkaVersion)
	require.NoError(b.T, err)
	dir := b.T.TempDir()
	for script, class := range tools {
		text := fmt.Sprintf("#!/bin/sh\nexec '%s' -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp '%s/*' %s \"$@\"\n", java, jars, class)
		require.NoError(b.T, os.WriteFile(filepath.Join(dir, script), []byte(text), 0o700))
	}
	login := fmt.Sprintf(`security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=%q;
`, b.Kafka.Settings()["kafka_tls.ca"], testbed.Password)
	require.NoError(b.T, os.WriteFile(filepath.Join(dir, "admin.properties"), []byte(login), 0o600))
	return dir
}

// advice returns the arguments of the pgcdc command that status gives as a fix.
func (b *bench) advice(cause string) []string {
	b.T.Helper()
	var report struct{ Findings []finding }
	require.NoError(b.T, json.Unmarshal([]byte(b.Try("status", "--json").Out), &report))
	for _, f := range report.Findings {
		if _, command, given := strings.Cut(f.Fix, "pgcdc "); given && strings.Contains(f.Cause, cause) {
			command, _, _ = strings.Cut(command, ",")
			return strings.Fields(command)
		}
	}
	return nil
}

func TestFixesThatStatusGives(t *testing.T) {
	b := managed(t, createT)
	b.Start().Sync().SQL(`ALTER TABLE t ALTER n TYPE text`).Sync()
	accept := b.advice("breaking change")
	require.Contains(t, b.Process.Log(), "run: pgcdc "+strings.Join(accept, " "))
	b.Run(accept...)
	require.Nil(t, b.advice("breaking change"))

	b.Stop().AwaitSQL("the slot is free", `SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()`)
	b.Admin(`SELECT pg_drop_replication_slot('pgcdc_` + b.Name + `')`)
	run := b.advice("is missing")
	require.Equal(t, "run", run[0])
	b.Start(run[1:]...).Sync().Equal("public.t")
	require.Nil(t, b.advice(""))
}
