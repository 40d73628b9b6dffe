package generated_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// outcome is what came of a script, which has lost the statements that Postgres refused.
type outcome struct {
	script  script
	refused int
	fault   *fault
}

// fault is the first demand that a case has failed. Shrinking preserves its kind.
type fault struct{ kind, detail string }

func (f *fault) String() string { return f.kind + ": " + f.detail }

func (o outcome) failsLike(other outcome) bool {
	return o.fault != nil && other.fault != nil && o.fault.kind == other.fault.kind
}

func shorterFirst(a, b outcome) int { return len(a.script.steps) - len(b.script.steps) }

// trial is a script as it runs in a schema of its own.
type trial struct {
	outcome
	schema string
	// ready says that it has been set up.
	ready bool
	// left are the transactions that have yet to run.
	left [][]step
	// excluded has the columns that have ever had the excluded name.
	excluded []int64
}

// columnID tells a column from all others, whatever it is called.
const columnID = "(attrelid::int8 * 10000 + attnum)"

func newTrial(s script, number int) *trial {
	return &trial{outcome: outcome{script: s}, schema: fmt.Sprintf("case%03d", number), left: s.transactions()}
}

func (c *trial) fail(kind, format string, args ...any) {
	if c.fault == nil {
		c.fault = &fault{kind, fmt.Sprintf(format, args...)}
	}
}

func (c *trial) owns(schema string) bool { return strings.HasPrefix(schema, c.schema) }

func (c *trial) canary() string { return "canary-" + c.schema }

var keyNames = regexp.MustCompile(`\b(id|pk)\b`)

// expand also gives the key a name of the case's own. Otherwise pgcdc must assume that
// a new table may have been a partition in another case.
func (c *trial) expand(sql string) string {
	sql = strings.NewReplacer("$schema", c.schema, "$other", c.schema+"_other", "$spare", c.schema+"_spare", "$canary", c.canary()).Replace(sql)
	return keyNames.ReplaceAllString(sql, "${1}_"+c.schema)
}

// entries are the case's under the setting table.
func (c *trial) entries() []string {
	secrets := ""
	switch column := c.script.excluded; {
	case column != "" && c.script.style == "":
		return []string{fmt.Sprintf("%s.t: {exclude_columns: [%s]}", c.schema, column)}
	case column != "":
		secrets = fmt.Sprintf(", mask: {%s: hash}", column)
	}
	switch c.script.style {
	case byName:
		return []string{c.expand("$schema.t: {encoding: json, partition_by: [id]" + secrets + "}")}
	case byPattern:
		return []string{c.expand("'$schema*.*': {encoding: json" + secrets + "}")}
	}
	return nil
}

const enter = "SET search_path = $schema, $other; SET lock_timeout = '20s'"

func (c *trial) setUp(ctx context.Context, conn *pgx.Conn) error {
	sql := c.expand(strings.Join(append([]string{"CREATE SCHEMA $schema", enter}, c.script.setup...), "; "))
	if _, err := conn.Exec(ctx, sql); err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	c.ready = true
	return c.noteExcluded(ctx, conn)
}

// advance runs the next transaction if it belongs to a round, and reports whether it did.
func (c *trial) advance(ctx context.Context, conn *pgx.Conn, round int) (bool, error) {
	if len(c.left) == 0 || c.left[0][0].round != round {
		return false, nil
	}
	steps := c.left[0]
	c.left = c.left[1:]
	if _, err := conn.Exec(ctx, c.expand(enter)); err != nil {
		return false, err
	}
	var err error
	if len(steps) == 1 {
		err = c.execute(ctx, conn, steps)
	} else {
		err = pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return c.execute(ctx, conn, steps) })
	}
	const lockTimeout, deadlock = "55P03", "40P01"
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case !refused:
		return true, err
	case refusal.Code == lockTimeout || refusal.Code == deadlock:
		c.fail("application hurt", "%v", err)
	default:
		c.refused += len(steps)
		c.script = c.script.without(func(_ int, st step) bool { return slices.Contains(steps, st) })
	}
	return true, nil
}

func (c *trial) execute(ctx context.Context, conn *pgx.Conn, steps []step) error {
	for _, st := range steps {
		if _, err := conn.Exec(ctx, c.expand(st.sql)); err != nil {
			return err
		}
		if strings.HasPrefix(st.sql, "ALTER") || strings.HasPrefix(st.sql, "CREATE") {
			if err := c.noteExcluded(ctx, conn); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *trial) noteExcluded(ctx context.Context, conn *pgx.Conn) error {
	if c.script.excluded == "" {
		return nil
	}
	var columns []int64
	err := conn.QueryRow(ctx, `SELECT array(SELECT `+columnID+` FROM pg_attribute JOIN pg_class ON oid = attrelid
		WHERE attname = $1 AND relnamespace IN (to_regnamespace($2), to_regnamespace($2 || '_other')))`, c.script.excluded, c.schema).Scan(&columns)
	c.excluded = append(c.excluded, columns...)
	return err
}
