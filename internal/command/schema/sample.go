package schema

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
	"pgcdc/record/contract"
)

const (
	sampleRows = 1000
	// A column with more keys than this uses them as data.
	maxKeys = 1000
	// A key is suggested if at least one in this many documents has it.
	rarestKey = 10
)

// documents is what a sample shows of one JSON column.
type documents struct {
	column        string
	rows, objects int
	// keys is nil once the column is known not to flatten.
	keys map[string]*key
}

type key struct {
	seen, nulls int
	// fits are the types that every value so far fits, the narrowest first.
	fits []contract.Type
}

var candidates = []contract.Type{
	contract.Bool, contract.Int64, contract.Float64, contract.Timestamp, contract.String, contract.Map, contract.Array,
}

func sample(ctx context.Context, tx pgx.Tx, t *catalog.Table, logged bool, columns []catalog.Column) (samples []*documents, err error) {
	if len(columns) == 0 {
		return nil, nil
	}
	for _, c := range columns {
		samples = append(samples, &documents{column: c.Name, keys: map[string]*key{}})
	}
	query := postgres.Select(t, columns).Limit(2 * sampleRows)
	if logged && t.Rows > 2*sampleRows {
		query.Sample(100 * sampleRows / float64(t.Rows))
	}
	return samples, query.Each(ctx, tx, func(values [][]byte) (bool, error) {
		for i, value := range values {
			samples[i].add(value)
		}
		return true, nil
	})
}

func (d *documents) add(document []byte) {
	d.rows++
	if document == nil || d.keys == nil {
		return
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(document, &object) != nil || len(d.keys) > maxKeys {
		d.keys = nil
		return
	}
	d.objects++
	for name, value := range object {
		if d.keys[name] == nil {
			d.keys[name] = &key{fits: slices.Clone(candidates)}
		}
		d.keys[name].add(value)
	}
}

func (d *documents) commonKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.keys)), func(name string) bool {
		return name == "" || d.keys[name].seen*rarestKey < d.objects
	})
}

func (k *key) add(value json.RawMessage) {
	k.seen++
	if string(value) == "null" {
		k.nulls++
	}
	k.fits = slices.DeleteFunc(k.fits, func(t contract.Type) bool {
		_, err := t.Cell(value)
		return err != nil
	})
}

func (k *key) bestType() contract.Type {
	if len(k.fits) == 0 || k.nulls == k.seen {
		return contract.Any
	}
	return k.fits[0]
}
