package schema

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/emit/avro"
	"pgcdc/internal/command/screen"
	"pgcdc/internal/config"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// Flink is Flink SQL that declares a version's topic as a table, and over that a
// view with the source's columns. registry is as the pipeline's state has it.
func Flink(cfg *config.Config, registry string, v *catalog.Version) string {
	f := &flink{Version: v, keyPrefix: "key_"}
	for _, field := range v.Schema.Fields() {
		f.taken = append(f.taken, field.Name)
	}
	for slices.ContainsFunc(f.taken, func(name string) bool { return strings.HasPrefix(f.fieldName(name), f.keyPrefix) }) {
		f.keyPrefix = "_" + f.keyPrefix
	}
	table := identifier(v.Table.Name + "_topic")
	options, notes := f.options(cfg, registry)
	selected, filter := f.view()

	var sql strings.Builder
	for _, note := range slices.Concat(notes, f.notes) {
		fmt.Fprintf(&sql, "-- %s\n", note)
	}
	fmt.Fprintf(&sql, "CREATE TABLE %s (\n%s\n) WITH (\n%s\n);\n\n", table, list(f.columns()), list(options))
	fmt.Fprintf(&sql, "CREATE VIEW %s AS SELECT\n%s\nFROM %s%s;\n", identifier(v.Table.Name), list(selected), table, filter)
	return sql.String()
}

type flink struct {
	*catalog.Version
	// keyPrefix sets the key's columns apart from the value's.
	keyPrefix string
	// taken are the names of the view's columns.
	taken []string
	notes []string
}

func (f *flink) columns() []string {
	var fields, key, keyNames []string
	for _, field := range f.Schema.Fields() {
		fields = append(fields, identifier(f.fieldName(field.Name))+" "+f.typeOf(field))
	}
	row := " ROW<\n" + list(fields) + "\n>"
	if len(f.Key) == 0 {
		return []string{"`op` STRING", "`before`" + row, "`after`" + row}
	}
	for _, name := range f.KeyFields() {
		key = append(key, f.keyColumn(name)+" "+f.typeOf(f.Schema.Field(f.Schema.IndexOf(name)))+" NOT NULL")
		keyNames = append(keyNames, f.keyColumn(name))
	}
	if !f.Flat {
		fields = []string{"`after`" + row}
	} else if f.Style.RewritesDeletes {
		fields = append(fields, "`__deleted` STRING")
	}
	return slices.Concat(key, fields, []string{"PRIMARY KEY (" + strings.Join(keyNames, ", ") + ") NOT ENFORCED"})
}

func (f *flink) keyColumn(name string) string { return identifier(f.keyPrefix + f.fieldName(name)) }

func (f *flink) fieldName(name string) string {
	if f.Registered() {
		return avro.Name(name)
	}
	return name
}

// flinkTypes has microseconds as BIGINT, since Flink would take them for milliseconds.
var flinkTypes = map[wire.Kind]string{
	wire.String: "STRING", wire.Document: "STRING", wire.Int16: "INT", wire.Int32: "INT", wire.Int64: "BIGINT",
	wire.Float32: "FLOAT", wire.Float64: "DOUBLE", wire.Bool: "BOOLEAN", wire.Bytes: "BYTES", wire.Map: "MAP<STRING, STRING>",
}

func (f *flink) published(field record.Field) *wire.Field {
	return f.Published(f.Schema.IndexOf(field.Name))
}

func (f *flink) typeOf(field record.Field) string { return f.flinkType(&f.published(field).Type) }

func (f *flink) flinkType(t *wire.Type) string {
	switch {
	case t.Kind == wire.Array:
		return "ARRAY<" + f.flinkType(t.Items) + ">"
	case t.Kind == wire.Struct:
		var members []string
		for _, m := range t.Members {
			members = append(members, identifier(m.Name)+" "+f.flinkType(&m.Type))
		}
		return "ROW<" + strings.Join(members, ", ") + ">"
	case t.Logical == "decimal" && t.Precision <= record.MaxDecimalDigits && f.Registered():
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case t.Logical == "date":
		return "DATE"
	}
	return flinkTypes[t.Kind]
}

// fromMicros is the format of the expression that makes a time of a field's
// microseconds, or empty if it holds none. None depends on the session's zone.
func (f *flink) fromMicros(field record.Field) string {
	const local = "TIMESTAMP '1970-01-01 00:00:00.000' + %s / 1000 * INTERVAL '0.001' SECOND"
	switch f.published(field).Logical {
	case "local-timestamp-micros":
		return local
	case "time-micros":
		return "CAST(" + local + " AS TIME(3))"
	case "timestamp-micros":
		return "TO_TIMESTAMP_LTZ(%s / 1000, 3)"
	}
	return ""
}

func (f *flink) view() (selected []string, filter string) {
	switch {
	case len(f.Key) == 0:
		selected = []string{"`op` AS " + f.newName("op")}
		f.notes = append(f.notes, "The table has no key, so this is a log of events: r, c, u, d, and t, which voids all before it.")
	case !f.Flat:
		filter = "\nWHERE `after` IS NOT NULL" // a delete's envelope comes before its tombstone
	case f.Style.RewritesDeletes:
		filter = "\nWHERE `__deleted` = 'false'"
	}
	named := len(f.taken)
	for _, field := range f.Schema.Fields() {
		value := f.valueOf(field.Name)
		if format := f.fromMicros(field); format != "" {
			selected = append(selected, fmt.Sprintf(format, value)+" AS "+identifier(field.Name), value+" AS "+f.newName(field.Name+"_us"))
		} else {
			selected = append(selected, value+" AS "+identifier(field.Name))
		}
	}
	if len(f.taken) > named {
		f.notes = append(f.notes, "The view's times are cut short by Flink's types. The columns that end in _us have the exact microseconds.")
	}
	return selected, filter
}

func (f *flink) valueOf(name string) string {
	field := identifier(f.fieldName(name))
	switch {
	case len(f.Key) == 0:
		return fmt.Sprintf("CASE `op` WHEN 'd' THEN `before`.%s ELSE `after`.%[1]s END", field)
	case slices.Contains(f.KeyFields(), name):
		return f.keyColumn(name) // from which Flink knows the view's key
	case f.Flat:
		return field
	default:
		return "`after`." + field
	}
}

func (f *flink) newName(name string) string {
	for slices.Contains(f.taken, name) {
		name += "_"
	}
	f.taken = append(f.taken, name)
	return identifier(name)
}

func (f *flink) options(cfg *config.Config, registry string) (options, notes []string) {
	set := func(key, value string) { options = append(options, literal(key)+" = "+literal(value)) }
	formats := []string{"key", "value"}
	if len(f.Key) == 0 {
		formats = formats[1:]
		set("connector", "kafka")
		set("scan.startup.mode", "earliest-offset")
	} else {
		set("connector", "upsert-kafka")
		set("key.fields-prefix", f.keyPrefix)
		set("value.fields-include", "EXCEPT_KEY")
	}
	set("topic", f.Topic)
	set("properties.bootstrap.servers", strings.Join(cfg.Kafka, ","))
	set("properties.isolation.level", "read_committed")

	switch sasl, tls := cfg.KafkaSASL.Mechanism, cfg.KafkaTLS != (config.TLS{}); {
	case sasl != "":
		set("properties.security.protocol", map[bool]string{true: "SASL_SSL", false: "SASL_PLAINTEXT"}[tls])
		set("properties.sasl.mechanism", strings.ToUpper(sasl))
		notes = append(notes, "Add Flink's own Kafka credentials as 'properties.sasl.jaas.config'.")
	case tls:
		set("properties.security.protocol", "SSL")
	}
	if cfg.KafkaTLS.Certificates != (config.Certificates{}) {
		notes = append(notes, "Add Flink's own certificates as 'properties.ssl.*'.")
	}
	if !f.Registered() {
		for _, part := range formats {
			set(part+".format", "json")
		}
		return options, notes
	}
	if registry != "" {
		notes = append(notes, "If the registry asks for credentials, add Flink's own under '*.avro-confluent.*'.")
	} else if cfg.Listen == config.ListenOff {
		notes = append(notes, "listen is off: serve the schemas with pgcdc registry, and give its address below.")
	}
	for _, part := range formats {
		set(part+".format", "avro-confluent")
		set(part+".avro-confluent.url", cmp.Or(registry, builtinRegistry(cfg.Listen)))
	}
	return options, notes
}

func builtinRegistry(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return "http://" + config.Default().Listen
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, port)
}

func identifier(name string) string {
	return "`" + strings.ReplaceAll(screen.Safe(name), "`", "``") + "`"
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// list puts each item on an indented line of its own.
func list(items []string) string {
	return "  " + strings.ReplaceAll(strings.Join(items, ",\n"), "\n", "\n  ")
}
