package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The releases of Debezium's connectors.
const (
	DebeziumVersion = "3.7.1.Final"
	JDBCSinkVersion = "3.4.0.Final"
)

// Plugin is something that a Connect worker can load.
type Plugin struct {
	name, artifact string
	// unlisted plugins lack the manifest that discovery needs, and go on the class path.
	unlisted bool
}

// A plugin leaves out its copies of what the worker has.
const workerJars = " kafka-clients connect-api connect-json connect-runtime connect-transforms slf4j-api"

var (
	// DebeziumPostgres is io.debezium.connector.postgresql.PostgresConnector.
	DebeziumPostgres = Plugin{
		name:     "debezium-postgres-" + DebeziumVersion,
		artifact: "io.debezium:debezium-connector-postgres:" + DebeziumVersion + workerJars,
	}
	// JDBCSink is io.debezium.connector.jdbc.JdbcSinkConnector.
	JDBCSink = Plugin{
		name:     "debezium-jdbc-" + JDBCSinkVersion,
		artifact: "io.debezium:debezium-connector-jdbc:" + JDBCSinkVersion + workerJars + " jackson-core jackson-databind jackson-annotations",
	}
	// AvroConverter is io.apicurio.registry.utils.converter.AvroConverter.
	AvroConverter = Plugin{
		name: "apicurio-converter-" + apicurioVersion,
		artifact: "io.apicurio:apicurio-registry-utils-converter:" + apicurioVersion + workerJars +
			" apicurio-registry-serdes-jsonschema-serde apicurio-registry-serdes-protobuf-serde",
		unlisted: true,
	}
)

// ConnectOptions sets up a worker.
type ConnectOptions struct {
	Kafka   *Kafka
	Plugins []Plugin
	// Settings override or add to the worker's properties. Its converters are JSON without schemas.
	Settings map[string]string
	// JVMFlags replace the flags that give a small heap and a quick start.
	JVMFlags []string
}

// Connect is a throwaway Kafka Connect worker in standalone mode.
type Connect struct {
	Process *Process

	addr, dir string
}

// StartConnect starts a worker and waits until it takes connectors.
func StartConnect(options ConnectOptions) (c *Connect, err error) {
	c = &Connect{}
	if c.addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "pgcdc-connect-"); err != nil {
		return nil, err
	}
	if err := c.launch(options); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Connect) launch(options ConnectOptions) error {
	java, err := Java()
	if err != nil {
		return err
	}
	classPath, err := c.install(options.Plugins)
	if err != nil {
		return err
	}
	properties, err := c.configure(options)
	if err != nil {
		return err
	}
	if options.JVMFlags == nil {
		options.JVMFlags = quickJVM
	}
	c.Process, err = start(exec.Command(java, slices.Concat(options.JVMFlags, []string{
		"-Djava.io.tmpdir=" + c.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", classPath, "org.apache.kafka.connect.cli.ConnectStandalone", properties,
	})...), killWithParent)
	if err != nil {
		return err
	}
	return c.Process.await(patience, func(ctx context.Context) error {
		_, err := c.call(ctx, http.MethodGet, "/health", nil)
		return err
	})
}

func connectJars() (string, error) {
	return FetchJars("connect-"+KafkaVersion,
		"org.apache.kafka:connect-runtime:"+KafkaVersion, "org.apache.kafka:connect-json:"+KafkaVersion, "org.slf4j:slf4j-simple:1.7.36")
}

// install fetches the worker and links the plugins into its folder.
func (c *Connect) install(plugins []Plugin) (classPath string, err error) {
	worker, err := connectJars()
	if err != nil {
		return "", err
	}
	classPath = filepath.Join(worker, "*")
	if err := os.Mkdir(filepath.Join(c.dir, "plugins"), 0o755); err != nil {
		return "", err
	}
	for _, plugin := range plugins {
		jars, err := FetchJars(plugin.name, plugin.artifact)
		if err != nil {
			return "", err
		}
		if plugin.unlisted {
			classPath += string(filepath.ListSeparator) + filepath.Join(jars, "*")
		} else if err := os.Symlink(jars, filepath.Join(c.dir, "plugins", plugin.name)); err != nil {
			return "", err
		}
	}
	return classPath, nil
}

func (c *Connect) configure(options ConnectOptions) (path string, err error) {
	const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
	settings := map[string]string{
		"listeners":                      "http://" + c.addr,
		"plugin.path":                    filepath.Join(c.dir, "plugins"),
		"plugin.discovery":               "service_load",
		"offset.storage.file.filename":   filepath.Join(c.dir, "offsets"),
		"key.converter":                  jsonConverter,
		"key.converter.schemas.enable":   "false",
		"value.converter":                jsonConverter,
		"value.converter.schemas.enable": "false",
	}
	for name, value := range options.Kafka.javaSettings() {
		for _, client := range []string{"", "producer.", "consumer.", "admin."} {
			settings[client+name] = value
		}
	}
	maps.Copy(settings, options.Settings)
	var text bytes.Buffer
	for key, value := range settings {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	path = filepath.Join(c.dir, "worker.properties")
	return path, os.WriteFile(path, text.Bytes(), 0o600)
}

// Create starts a connector, or gives it new settings, and waits until it runs.
// A source needs topic.creation.default.partitions and .replication.factor,
// unless the broker creates topics by itself.
func (c *Connect) Create(name string, settings map[string]string) error {
	body, _ := json.Marshal(settings) // strings always can be
	if _, err := c.call(context.Background(), http.MethodPut, "/connectors/"+name+"/config", body); err != nil {
		return err
	}
	var failure error
	err := c.Process.await(patience, func(context.Context) error {
		if failure = c.Check(name); errors.Is(failure, errNotRunning) {
			return failure
		}
		return nil
	})
	return errors.Join(err, failure)
}

var errNotRunning = errors.New("the connector is not running")

// Check returns nil if a connector and all its tasks run, and the stack trace if one has failed.
func (c *Connect) Check(name string) error {
	body, err := c.call(context.Background(), http.MethodGet, "/connectors/"+name+"/status", nil)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotRunning, err)
	}
	type part struct{ State, Trace string }
	var status struct {
		Connector part
		Tasks     []part
	}
	if err := json.Unmarshal(body, &status); err != nil {
		return err
	}
	running := len(status.Tasks) > 0
	for _, p := range append(status.Tasks, status.Connector) {
		if p.State == "FAILED" {
			return fmt.Errorf("connector %s failed: %s", name, p.Trace)
		}
		running = running && p.State == "RUNNING"
	}
	if !running {
		return errNotRunning
	}
	return nil
}

// Delete stops and removes a connector. The worker remembers its offsets.
func (c *Connect) Delete(name string) error {
	_, err := c.call(context.Background(), http.MethodDelete, "/connectors/"+name, nil)
	return err
}

func (c *Connect) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Stop ends the worker, which forgets its connectors and offsets.
func (c *Connect) Stop() {
	if c.Process != nil {
		c.Process.Kill()
	}
	_ = os.RemoveAll(c.dir) // a leftover in the temporary folder harms nothing
}
