package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Kind says how a topic differs from its table.
type Kind string

// The kinds of difference.
const (
	Missing     Kind = "missing"     // a row of the table is not in the topic
	Extra       Kind = "extra"       // a row of the topic is not in the table
	Changed     Kind = "changed"     // both have the key, with different values
	Unavailable Kind = "unavailable" // a row's last event admits that it lacks a value
	WrongKey    Kind = "wrong key"   // a record's key holds a value that its row does not
	Orphan      Kind = "orphan"      // an event without a key removes a row that was not there
	Unreadable  Kind = "unreadable"  // a value does not fit its column's type, so no rows were matched
)

// Difference is one way in which a topic is not its table.
type Difference struct {
	Kind   Kind
	Detail string
}

func (d Difference) String() string { return string(d.Kind) + ": " + d.Detail }

// Option narrows what Compare expects of a topic.
type Option func(*comparison)

// Where expects only the table's rows for which an SQL condition holds.
func Where(condition string) Option { return func(c *comparison) { c.where = condition } }

// Ignore leaves columns out on both sides.
func Ignore(columns ...string) Option {
	return func(c *comparison) { c.ignored = append(c.ignored, columns...) }
}

// Hashed expects some columns under the mask hash, with a key.
func Hashed(key string, columns ...string) Option {
	return masked(columns, func(text []byte) string {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write(text)
		return hex.EncodeToString(mac.Sum(nil))
	})
}

// Redacted expects them under the mask redact.
func Redacted(columns ...string) Option {
	return masked(columns, func([]byte) string { return "REDACTED" })
}

func masked(columns []string, mask func([]byte) string) Option {
	return func(c *comparison) {
		for _, column := range columns {
			c.masked[column] = mask
		}
	}
}

type comparison struct {
	masked map[string]func([]byte) string
	*table
	where       string
	ignored     []string
	differences []Difference
}

// Compare folds a topic's events and holds the result against the present rows
// of a table, named as in SQL. The connection must be outside a transaction.
//
// Postgres is the judge: it reads each value, or its exact marker, as the
// column's present type, and must print it as it prints the table's. A column
// that a record lacks counts as NULL, and a field that the table lacks is
// ignored. A generated column counts only if some record has it.
func Compare(ctx context.Context, conn *pgx.Conn, table string, events []Event, options ...Option) ([]Difference, error) {
	c := comparison{masked: map[string]func([]byte) string{}}
	for _, option := range options {
		option(&c)
	}
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, settings); err != nil {
			return err
		}
		if c.table, err = describeTable(ctx, tx, table); err != nil {
			return err
		}
		c.masks = c.masked
		return c.compare(ctx, events)
	})
	if errors.Is(err, errUnreadable) {
		return append(c.differences, Difference{Unreadable, err.Error()}), nil
	}
	if err != nil {
		return nil, fmt.Errorf("compare with %s: %w", table, err)
	}
	return c.differences, nil
}

// settings keep a database's own defaults from hiding digits or rows.
const settings = `SET LOCAL extra_float_digits = 3; SET LOCAL lc_monetary = 'C'; SET LOCAL row_security = off;
	SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = iso_8601`

var errUnreadable = errors.New("the server cannot read a value of the topic")

func (c *comparison) report(kind Kind, detail string) {
	c.differences = append(c.differences, Difference{kind, detail})
}

func (c *comparison) compare(ctx context.Context, events []Event) error {
	rows, orphans := Fold(events)
	c.columns = slices.DeleteFunc(c.columns, func(col column) bool {
		published := func(e Event) bool { return slices.Contains(e.Columns, col.Name) }
		return slices.Contains(c.ignored, col.Name) || (col.Generated && !slices.ContainsFunc(rows, published))
	})
	for _, e := range orphans {
		c.report(Orphan, e.describe())
	}
	for _, e := range rows {
		c.inspect(e)
	}

	const dataException = "22"
	tuples, err := c.print(ctx, rows)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, dataException) {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	if err != nil {
		return err
	}
	return c.match(ctx, rows, tuples)
}

// inspect finds the faults that an event shows without the table.
func (c *comparison) inspect(e Event) {
	if slices.ContainsFunc(c.columns, func(col column) bool { return slices.Contains(e.Unavailable, col.Name) }) {
		c.report(Unavailable, e.describe())
	}
	// Any column may match, because a key keeps its first names through a rename.
	for _, keyValue := range e.Key {
		want := display(keyValue)
		if !slices.ContainsFunc(e.Columns, func(column string) bool {
			value, _ := e.value(column, false)
			return display(value) == want
		}) {
			c.report(WrongKey, fmt.Sprintf("key %v on %s", e.Key, e.describe()))
			return
		}
	}
}

// match compares the topic's tuples and the table's as multisets.
func (c *comparison) match(ctx context.Context, rows []Event, tuples []tuple) error {
	unmatched := make(map[tuple]int, len(tuples))
	for _, t := range tuples {
		unmatched[t]++
	}
	var missing []tuple
	err := c.scan(ctx, c.where, func(t tuple) {
		if unmatched[t] == 0 {
			missing = append(missing, t)
			return
		}
		unmatched[t]--
	})
	if err != nil {
		return err
	}
	var extras []leftover
	for i, t := range tuples {
		if unmatched[t] > 0 {
			unmatched[t]--
			extras = append(extras, leftover{rows[i], t})
		}
	}
	c.explain(extras, missing)
	return nil
}

type leftover struct {
	event Event
	tuple tuple
}

// explain reports the rows that only one side has, as one change where they share a key.
func (c *comparison) explain(extras []leftover, missing []tuple) {
	var keyColumns []string
	if len(extras) > 0 {
		keyColumns = extras[0].event.KeyColumns
	}
	keyOf := func(t tuple) string {
		return c.show(t, func(i int) bool { return slices.Contains(keyColumns, c.columns[i].Name) })
	}
	byKey := map[string]int{}
	for i, t := range missing {
		byKey[keyOf(t)] = i
	}
	paired := make([]bool, len(missing))
	for _, extra := range extras {
		key := keyOf(extra.tuple)
		i, found := byKey[key]
		if !found || key == "" || paired[i] {
			c.report(Extra, extra.event.describe())
			continue
		}
		paired[i] = true
		inTopic, inTable := extra.tuple.cells(), missing[i].cells()
		differs := func(i int) bool { return inTopic[i] != inTable[i] }
		c.report(Changed, fmt.Sprintf("%s: the topic has %s, the table has %s", key, c.show(extra.tuple, differs), c.show(missing[i], differs)))
	}
	for i, t := range missing {
		if !paired[i] {
			c.report(Missing, c.show(t, func(int) bool { return true }))
		}
	}
}

func (c *comparison) show(t tuple, wanted func(column int) bool) string {
	var words []string
	for i, cell := range t.cells() {
		if wanted(i) {
			words = append(words, fmt.Sprintf("%s=%.200s", c.columns[i].Name, display(cell)))
		}
	}
	return strings.Join(words, " ")
}
