//go:build torture

package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// writer runs random transactions, one after the other, through any outage.
type writer struct {
	name, url string
	ledger    *ledger
	random    *rand.Rand
	conn      *pgconn.PgConn
}

// startWriters returns a function that ends them, once Postgres is up.
func startWriters(ctx context.Context, url string, l *ledger, seed uint64, pause time.Duration) (stop func() error) {
	const writers = 3
	running, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	for i := range uint64(writers) {
		w := &writer{name: fmt.Sprintf("writer %d of seed %d", i, seed), url: url, ledger: l, random: rand.New(rand.NewPCG(seed, i))}
		group.Go(func() error {
			for ; running.Err() == nil; time.Sleep(pause) {
				if err := w.transact(ctx); isMistake(err) {
					return err
				}
			}
			defer func() { _ = w.conn.Close(ctx) }()
			return w.reset(ctx)
		})
	}
	return func() error {
		cancel()
		return group.Wait()
	}
}

// isMistake tells a statement that could never work from one that lost a race.
func isMistake(err error) bool {
	const syntax, noTable, noFunction, ambiguous = "42601", "42P01", "42883", "42702"
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == syntax || e.Code == noTable || e.Code == noFunction || e.Code == ambiguous)
}

func (w *writer) exec(ctx context.Context, sql string) error { return w.conn.Exec(ctx, sql).Close() }

// reset connects if need be, and ends what the last transaction left open.
func (w *writer) reset(ctx context.Context) error {
	if w.conn != nil && w.exec(ctx, "ROLLBACK") == nil {
		return nil
	}
	conn, err := pgconn.Connect(ctx, w.url+"&lock_timeout=400&client_min_messages=error")
	if err != nil {
		return err
	}
	w.conn = conn
	_ = w.exec(ctx, "COMMIT PREPARED '"+w.name+"'") // there is one only if the outage came between its phases
	return nil
}

func (w *writer) transact(ctx context.Context) error {
	if err := w.reset(ctx); err != nil {
		return err
	}
	receipt := w.ledger.stamp()
	if err := w.exec(ctx, fmt.Sprintf("BEGIN; INSERT INTO private.receipts VALUES (%d)", receipt)); err != nil {
		return err
	}
	var changes []change
	for range 1 + w.random.IntN(4) {
		made, err := w.step(ctx)
		if err != nil {
			return err
		}
		changes = append(changes, made...)
	}
	w.ledger.note(receipt, changes)
	return w.end(ctx)
}

// step runs a statement, at times in a savepoint that is then kept or undone.
func (w *writer) step(ctx context.Context) (changes []change, err error) {
	table, sql := pickWeighted(w.random, statements, func(s statement) int { return s.weight }).render(w.random, w.ledger.stamp())
	switch w.random.IntN(8) {
	case 0:
		return nil, w.exec(ctx, "SAVEPOINT s;"+sql+"; ROLLBACK TO s")
	case 1:
		sql = "SAVEPOINT s;" + sql + "; RELEASE s"
	}
	results, err := w.conn.Exec(ctx, sql).ReadAll()
	for _, result := range results {
		for _, row := range result.Rows {
			id, idErr := strconv.ParseInt(string(row[0]), 10, 64)
			stamp, stampErr := strconv.ParseInt(string(row[1]), 10, 64)
			changes, err = append(changes, change{table, id, stamp}), errors.Join(err, idErr, stampErr)
			if stamp != 0 {
				w.ledger.noteBody(change{table, id, stamp}, string(row[2]))
			}
		}
	}
	return changes, err
}

func (w *writer) end(ctx context.Context) error {
	verb := pick(w.random, []string{"COMMIT", "COMMIT", "COMMIT", "COMMIT", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"})
	if w.random.IntN(10) > 0 {
		return w.exec(ctx, verb)
	}
	if err := w.exec(ctx, "PREPARE TRANSACTION '"+w.name+"'"); err != nil {
		return err
	}
	time.Sleep(time.Duration(w.random.IntN(200)) * time.Millisecond)
	return w.exec(ctx, verb+" PREPARED '"+w.name+"'")
}
