package config

import (
	"maps"
	"slices"
	"time"

	"pgcdc/record/contract"
)

// Table holds the settings of one table. In an entry, a zero value leaves a setting as it is.
type Table struct {
	Projection `yaml:",inline"`

	Encoding   string `yaml:"encoding" choices:"avro json json-with-schema"`
	Types      string `yaml:"types" choices:"exact debezium"`
	Decimals   string `yaml:"decimals" choices:"auto string double"`
	Flat       Flat   `yaml:"flat"`
	Tombstones *bool  `yaml:"tombstones"`

	Topic string `yaml:"topic"`
	// Partitions is never the pipeline's, since only a table's own repartitions it.
	Partitions        int               `yaml:"partitions" is:"positive"`
	PartitionBy       []string          `yaml:"partition_by"`
	ReplicationFactor int               `yaml:"replication_factor" is:"positive"`
	TopicConfig       map[string]string `yaml:"topic_config" is:"additive"`

	Recopy   string        `yaml:"recopy" choices:"auto manual"`
	Snapshot TableSnapshot `yaml:"snapshot"`
	Sinks    []Sink        `yaml:"sinks"`
	Poll     *Poll         `yaml:"poll"`
	Outbox   *Outbox       `yaml:"outbox"`

	lenient []string
}

// TableSnapshot is the part of [Snapshot] that a table can have for itself.
type TableSnapshot struct {
	Initial *bool `yaml:"initial"`
}

// Projection decides what a table's records hold.
//
// Its JSON is a stored format: each version of a table keeps it, and it is compared
// byte for byte to tell whether the settings have changed. Renaming or reordering a
// field, here or in the types below, or adding one that is not omitted when empty,
// would give running pipelines' tables new versions.
type Projection struct {
	Columns        []string           `yaml:"columns" json:"columns,omitempty"`
	ExcludeColumns []string           `yaml:"exclude_columns" json:"exclude_columns,omitempty" is:"additive"`
	Where          []Condition        `yaml:"where" json:"where,omitempty"`
	Extract        map[string]Extract `yaml:"extract" json:"extract,omitempty"`
	// Flatten maps a JSON column to its declared keys and their types.
	Flatten  map[string]map[string]contract.Type `yaml:"flatten" json:"flatten,omitempty"`
	Format   string                              `yaml:"format" json:"format,omitempty" choices:"envelope flat"`
	Contract *Contract                           `yaml:"contract" json:"contract,omitempty"`
	Mask     map[string]string                   `yaml:"mask" json:"mask,omitempty" choices:"hash redact" is:"additive"`
}

// NamedColumns lists the names, and patterns of names, by which the projection chooses among columns.
func (p Projection) NamedColumns() []string {
	return slices.Concat(p.Columns, p.ExcludeColumns, slices.Sorted(maps.Keys(p.Mask)))
}

// Condition compares a column with literals, kept as they were typed.
type Condition struct {
	Column string   `yaml:"column" json:"column"`
	Eq     *string  `yaml:"eq" json:"eq,omitempty"`
	Ne     *string  `yaml:"ne" json:"ne,omitempty"`
	Lt     *string  `yaml:"lt" json:"lt,omitempty"`
	Le     *string  `yaml:"le" json:"le,omitempty"`
	Gt     *string  `yaml:"gt" json:"gt,omitempty"`
	Ge     *string  `yaml:"ge" json:"ge,omitempty"`
	In     []string `yaml:"in" json:"in,omitempty"`
	NotIn  []string `yaml:"not_in" json:"not_in,omitempty"`
	IsNull *bool    `yaml:"is_null" json:"is_null,omitempty"`
}

// Extract makes a field of a path in a JSON column.
type Extract struct {
	Column string        `yaml:"column" json:"column"`
	Path   []string      `yaml:"path" json:"path"`
	Type   contract.Type `yaml:"type" json:"type"`
}

// Contract is what a table's rows must satisfy, and what becomes of the others.
type Contract struct {
	contract.Contract `yaml:",inline"`
	OnViolation       string `yaml:"on_violation" json:"on_violation,omitempty" choices:"stop dead-letter log"`
}

// Sink is a consumer whose constraints are checked for drift: a Postgres table
// or an Avro reader schema.
type Sink struct {
	Postgres string `yaml:"postgres"`
	Table    string `yaml:"table"`
	Avro     string `yaml:"avro" is:"path"`
}

// Poll reads a source that has no WAL.
type Poll struct {
	Cursor    string        `yaml:"cursor"`
	Key       []string      `yaml:"key"`
	Every     time.Duration `yaml:"every" is:"positive"`
	Lookback  Lookback      `yaml:"lookback"`
	Reconcile time.Duration `yaml:"reconcile" is:"positive"`
}

// LooksIntoValues reports whether any table filters by a value or derives a field from one,
// which may then matter however large it is.
func (c *Config) LooksIntoValues() bool {
	for _, t := range c.Table {
		if len(t.Where)+len(t.Extract)+len(t.Flatten) > 0 {
			return true
		}
	}
	return false
}

func (c *Contract) setDefaults() { c.OnViolation = Stop }

func (p *Poll) setDefaults() {
	p.Every, p.Reconcile = 10*time.Second, time.Hour
	p.Lookback = Lookback{Time: time.Minute, Count: 1000}
}
