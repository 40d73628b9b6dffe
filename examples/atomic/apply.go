package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// apply writes changes, and the offsets after them, in one transaction.
func apply(ctx context.Context, db *pgx.Conn, changes []*change) error {
	batch, next := &pgx.Batch{}, map[partition]int64{}
	for _, c := range changes {
		p := partition{c.Topic, c.Partition}
		next[p] = max(next[p], c.Offset+1)
		if c.Source.Table == "" {
			continue
		}
		if err := queue(batch, c); err != nil {
			return err
		}
	}
	for p, offset := range next {
		batch.Queue(`INSERT INTO pgcdc_offsets VALUES ($1, $2, $3) ON CONFLICT (topic, partition) DO UPDATE SET next = $3`, p.topic, p.number, offset)
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}

// queue replaces the row with the change's key. Postgres reads the JSON, which suits all common types but bytea.
func queue(batch *pgx.Batch, c *change) error {
	var key map[string]json.RawMessage
	if err := json.Unmarshal(c.Key, &key); err != nil {
		return fmt.Errorf("topic %s needs keys in JSON: %w", c.Topic, err)
	}
	table, same := pgx.Identifier{c.Source.Schema, c.Source.Table}.Sanitize(), []string{}
	for column := range key {
		same = append(same, fmt.Sprintf("t.%[1]s = k.%[1]s", pgx.Identifier{column}.Sanitize()))
	}
	batch.Queue(fmt.Sprintf(`DELETE FROM %s t USING json_populate_record(NULL::%[1]s, $1) k WHERE %s`, table, strings.Join(same, " AND ")), string(c.Key))
	if string(c.After) != "null" {
		batch.Queue(fmt.Sprintf(`INSERT INTO %s SELECT * FROM jsonb_populate_record(NULL::%[1]s, $1::jsonb || coalesce($2::jsonb, '{}'))`, table), string(c.After), c.Exact)
	}
	return nil
}
