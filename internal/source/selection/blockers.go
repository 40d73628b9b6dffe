package selection

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
)

// Blocker holds or awaits a lock that keeps a table from joining or leaving a publication.
type Blocker struct {
	Relation uint32
	// PID is 0 for a prepared transaction.
	PID int
	// Yields says that it is autovacuum, which mostly gives way after a second.
	Yields bool
	// Query is only shown to a member of its role.
	Query string
}

// Blockers gives one blocker for each table that has any, preferring one that does not
// yield and already holds its lock. It waits for no lock.
func Blockers(ctx context.Context, db *postgres.DB, tables []*catalog.Table) (map[uint32]Blocker, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	var oids []uint32
	for _, t := range tables {
		oids = append(oids, t.Shape.OID)
	}
	rows, _ := db.Query(ctx, `
		SELECT DISTINCT ON (l.relation) l.relation, coalesce(l.pid, 0), a.pid IS NOT NULL AND a.usesysid IS NULL AS yields, coalesce(a.query, '')
		FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
		WHERE l.relation = ANY ($1) AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND l.locktype = 'relation'
		  AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock')
		ORDER BY l.relation, yields, l.granted DESC, a.leader_pid NULLS FIRST, l.pid`, oids)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Blocker])
	if err != nil {
		return nil, fmt.Errorf("read the tables' locks: %w", err)
	}
	blockers := map[uint32]Blocker{}
	for _, b := range found {
		blockers[b.Relation] = b
	}
	return blockers, nil
}

// leadingKeywords matches only the listed SQL keywords, so that no name or value is shown.
var leadingKeywords = regexp.MustCompile(`(?is)^(?:\s|/\*.*?\*/|--[^\n]*\n)*((?:(?:` +
	`alter|analyze|autovacuum|cluster|concurrently|create|do|drop|full|index|lock|publication|reindex|table|trigger|truncate|unique|vacuum` +
	`)(?:\s+|:|$))+)`)

func (b Blocker) String() string {
	if b.PID == 0 {
		return "a prepared transaction"
	}
	if match := leadingKeywords.FindStringSubmatch(b.Query); match != nil {
		words := strings.Fields(strings.ToUpper(strings.ReplaceAll(match[1], ":", " ")))
		return fmt.Sprintf("process %d (%s)", b.PID, strings.Join(words, " "))
	}
	return fmt.Sprintf("process %d", b.PID)
}

func (b Blocker) problem(t *catalog.Table) catalog.Problem {
	// The advice may be read much later, when another process has that number.
	fix := fmt.Sprintf("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE pid = %d AND relation = %d LIMIT 1;   (which undoes its work; or let it finish)", b.PID, b.Relation)
	if b.PID == 0 {
		fix = "commit it or roll it back; pg_prepared_xacts lists it"
	}
	return catalog.Problem{
		Kind: catalog.WritesFail, Fix: fix,
		Cause: fmt.Sprintf("table %s refuses the application's UPDATEs and DELETEs until pgcdc unpublishes it, which waits for the lock of %s", t.Name, b),
	}
}

// AddBlockers gives a problem to each table whose writes fail because a lock keeps
// it in pgcdc's own publication. It returns those tables.
//
// Nothing gets around that lock. A publication can be dropped and made again without
// it, but the stream then loses changes that open transactions have made to other tables.
func AddBlockers(ctx context.Context, db *postgres.DB, tables []*catalog.Table) (blocked []*catalog.Table, err error) {
	var refusing []*catalog.Table
	for _, t := range tables {
		if db.Managed && t.Membership != 0 && t.RefusesWrites {
			refusing = append(refusing, t)
		}
	}
	blockers, err := Blockers(ctx, db, refusing)
	for _, t := range refusing {
		if b, found := blockers[t.Shape.OID]; found {
			t.Problems, blocked = append(t.Problems, b.problem(t)), append(blocked, t)
		}
	}
	return blocked, err
}
