package toast

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"pgcdc/emit/kafka"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/keyindex"
	"pgcdc/internal/store/topics"
)

const (
	// maxLookups bounds the connections that lookups use, and the memory of what they find.
	maxLookups = 3
	// maxBuilds bounds the topics that are being read into the key index at length.
	maxBuilds = 2
)

// Shared is what the fillers of all tables have in common.
type Shared struct {
	ctx      context.Context
	db       *postgres.DB
	kafka    *kafka.Client
	indexes  *keyindex.Store
	diverted *topics.Diverted
	cache    *cache

	lookups, builds *semaphore.Weighted
	background      sync.WaitGroup
}

// NewShared makes what a pipeline's fillers share. Their work ends with ctx.
func NewShared(ctx context.Context, pipeline string, db *postgres.DB, client *kafka.Client, indexes *keyindex.Store) *Shared {
	return &Shared{
		ctx: ctx, db: db, kafka: client, indexes: indexes, diverted: &topics.Diverted{Kafka: client, Pipeline: pipeline}, cache: newCache(),
		lookups: semaphore.NewWeighted(maxLookups), builds: semaphore.NewWeighted(maxBuilds),
	}
}

// Wait returns once the context has ended all work in the background.
func (s *Shared) Wait() { s.background.Wait() }
