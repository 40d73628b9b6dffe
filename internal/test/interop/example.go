package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

// root is the checkout.
var root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(file) + "/../../../"
}()

// Python returns the rows that the Python example prints for a topic.
func Python(r *rig.Rig, topic string) []audit.Row {
	r.T.Helper()
	python := os.Getenv("PGCDC_TEST_PYTHON")
	require.NotEmpty(r.T, python, "PGCDC_TEST_PYTHON must be a Python with the example's packages; make sets it")
	return runExample(r, topic, python, root+"examples/python/table.py")
}

func runExample(r *rig.Rig, topic, program string, args ...string) (rows []audit.Row) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), rig.Patience)
	defer cancel()
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, program, append(args, strings.Join(r.Kafka.Brokers(), ","), "http://"+r.Listen, topic)...)
	cmd.Stderr = &log
	output, err := cmd.Output()
	require.NoError(r.T, err, "%s: %s", topic, &log)
	for line := range bytes.Lines(output) {
		rows = append(rows, parseJSON[audit.Row](r, line))
	}
	return rows
}

// parseJSON keeps every digit of a number.
func parseJSON[T any](r *rig.Rig, text []byte) (value T) {
	r.T.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(r.T, decoder.Decode(&value), "%s", text)
	return value
}
