package engine

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/config"
	"pgcdc/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestHealthyStreamRestoresTheUsualSilence(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs Postgres and Kafka")
	}
	r, cfg := rig.New(t), config.Default()
	cfg.Name, cfg.Postgres, cfg.Kafka = r.Name, r.RoleURL(), r.Kafka.Brokers()
	p, err := New(cfg, Options{Preflight: func(context.Context) error { return nil }})
	require.NoError(t, err)
	p.silence.double() // as a silent link leaves it

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- p.Run(ctx) }()
	r.Await("the timeout is reset", func() bool { return p.silence.limit() == usualSilence })
	stop()
	require.NoError(t, <-ended)
}
