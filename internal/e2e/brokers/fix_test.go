package brokers_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/testbed"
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
