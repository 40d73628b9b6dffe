package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

// Each case has a schema of its own, in which t leaves out the column secret.
func TestExcludedColumnSurvivesUnseenMigrations(t *testing.T) {
	t.Parallel()
	const (
		canary      = "canary-4111"
		plain       = `CREATE TABLE t (id int PRIMARY KEY, a text, secret text DEFAULT '` + canary + `')`
		partitioned = plain + ` PARTITION BY RANGE (id); CREATE TABLE first PARTITION OF t FOR VALUES FROM (0) TO (10)`
		parent      = `; CREATE TABLE parent (id int PRIMARY KEY, a text, secret text) PARTITION BY RANGE (id)`
		write       = `UPDATE t SET id = id;`
		detached    = `CREATE TABLE more PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11); ALTER TABLE t DETACH PARTITION more;`
	)
	cases := [][2]string{
		{plain, `ALTER TABLE t DROP a; ALTER TABLE t RENAME secret TO a;` + write + `ALTER TABLE t ADD z int`},
		{plain, `ALTER TABLE t DROP a; ALTER TABLE t RENAME secret TO a; ALTER TABLE t ADD secret text;` + write},
		{plain, `ALTER TABLE t RENAME secret TO z;` + write + `ALTER TABLE t DROP z; ALTER TABLE t ADD z text`},
		{plain, `ALTER TABLE t DROP a; ALTER TABLE t RENAME secret TO a;` + write + `DROP TABLE t`},
		{partitioned, `ALTER TABLE t DROP a; ALTER TABLE t RENAME secret TO a;` + write + `ALTER TABLE t ADD z int`},
		{partitioned, detached},
		{partitioned, detached + `ALTER TABLE more RENAME secret TO open`},
		{plain + parent, `ALTER TABLE parent ATTACH PARTITION t FOR VALUES FROM (0) TO (10);` + write},
		{partitioned, `ALTER TABLE t RENAME secret TO open;` + detached + `DROP TABLE more`},
		{partitioned, `ALTER TABLE t RENAME secret TO open;` + detached},
		{partitioned, `ALTER TABLE t RENAME secret TO open; ALTER TABLE t RENAME id TO k;` + detached},
		{partitioned, `ALTER TABLE t RENAME TO u;` + strings.ReplaceAll(detached, " t ", " u ")},
		{plain, `ALTER TABLE t RENAME TO other;` + `UPDATE other SET id = id`},
	}
	for name, timing := range timings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, settings := rig.New(t).Set("tables", "*.*"), []string{"table:"}
			for i, c := range cases {
				r.SQL(fmt.Sprintf(`CREATE SCHEMA s%[1]d; SET search_path = s%[1]d; %s; INSERT INTO t VALUES (1, 'a')`, i, c[0]))
				settings = append(settings, fmt.Sprintf(`  s%d.t: {exclude_columns: [secret]}`, i))
			}
			// The last case's new name has settings of its own, which do not cover the secret.
			last := fmt.Sprint("s", len(cases)-1)
			r.SQL(`CREATE TABLE ` + last + `.other (id int PRIMARY KEY, a text)`)
			r.Configure(strings.Join(append(settings, `  `+last+`.other: {exclude_columns: [a]}`), "\n")).Start().Sync()
			r.SQL(`DROP TABLE ` + last + `.other`)
			from := r.State().Checkpoint.Next.Commit.String()
			timing(r, func() {
				for i, c := range cases {
					r.SQL(fmt.Sprintf(`SET search_path = s%d; %s`, i, c[1]))
				}
			})
			r.Sync().SQL(`UPDATE s7.t SET id = id`).Sync()
			require.Regexp(t, `s7.parent: breaking\n  it is no longer published`, r.Fails(1, "check", "--against", r.RoleURL()))
			replayed := t.TempDir() + "/replay"
			r.Run("replay", "--from", from, "--dir", replayed)
			require.NotContains(t, readAll(t, replayed), canary)
			for _, topic := range append(r.State().Topics(), r.Name+".state") {
				for _, record := range r.Records(topic) {
					if strings.Contains(string(record.Value), canary) {
						t.Errorf("topic %s has the secret", topic)
					}
				}
			}
		})
	}
}
