// Package sink finds the Postgres tables that consumers fill from the topics.
package sink

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/emit/avro"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
)

// Table is a sink's table.
type Table struct {
	*catalog.Table
	DB *postgres.DB
	// Label names the table and its database, without credentials.
	Label string
}

// Column finds the column that holds a field. Sinks fold letter case, or keep
// the field's name in Avro.
func (t *Table) Column(field string) (catalog.Column, bool) {
	if c, ok := t.Shape.Column(field); ok {
		return c, true
	}
	for _, c := range t.Shape.Columns {
		if strings.EqualFold(c.Name, field) || strings.EqualFold(c.Name, avro.Name(field)) {
			return c, true
		}
	}
	return catalog.Column{}, false
}

// Finder connects to each database once, however many sinks it holds.
type Finder struct {
	cfg       *config.Config
	databases map[string]*database
}

type database struct {
	*postgres.DB
	label   string
	entries []live.Entry
	err     error
}

// NewFinder makes a finder, which must be closed.
func NewFinder(cfg *config.Config) *Finder { return &Finder{cfg, map[string]*database{}} }

// Close closes the connections of every table that was found.
func (f *Finder) Close() {
	for _, d := range f.databases {
		if d.DB != nil {
			d.Close()
		}
	}
}

// Find describes a Postgres sink. Its errors name the sink, and hold no password.
func (f *Finder) Find(ctx context.Context, s config.Sink) (*Table, error) {
	d := f.databases[s.Postgres]
	if d == nil {
		d = &database{}
		d.err = d.open(ctx, f.cfg, s.Postgres)
		f.databases[s.Postgres] = d
	}
	t, err := d.describe(ctx, s.Table)
	if err != nil {
		return nil, fmt.Errorf("sink %s at %s cannot be read: %w", s.Table, d.label, err)
	}
	return &Table{t, d.DB, fmt.Sprintf("sink %s at %s", t.Name, d.label)}, nil
}

func (d *database) open(ctx context.Context, cfg *config.Config, url string) error {
	conn, err := config.ParsePostgres(url)
	if err != nil {
		return err
	}
	d.label = net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))) + "/" + conn.Database
	if d.DB, err = postgres.OpenAt(ctx, cfg, conn); err != nil {
		return err
	}
	d.entries, err = live.List(ctx, d.DB)
	return err
}

func (d *database) describe(ctx context.Context, name string) (*catalog.Table, error) {
	if d.err != nil {
		return nil, d.err
	}
	pattern, err := config.ParsePattern(name)
	if err != nil {
		return nil, err
	}
	t, _, err := d.Pick(ctx, d.DB, d.entries, pattern.Pick)
	return t, err
}
