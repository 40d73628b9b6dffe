package operation_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestLibpqsParameters(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `INSERT INTO t VALUES (1)`)
	address, port, err := net.SplitHostPort(r.Postgres.Addr())
	require.NoError(t, err)
	const honoured = "&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000" +
		"&gssencmode=disable&sslcompression=0&ssl_min_protocol_version=TLSv1.3&fallback_application_name=x&load_balance_hosts=disable"
	r.Set("postgres", r.Through("localhost:"+port)+honoured+"&hostaddr="+address).Start().Sync().Equal("public.t")
	r.Stop()

	// The address is what is reached, and the host what the certificate must name.
	r.Run("check", "--postgres", r.Through(":"+port)+"&hostaddr="+address)
	assert.Contains(t, r.Fails(1, "check", "--postgres", r.Through("other.invalid:"+port)+"&hostaddr="+address), "not other.invalid")

	for _, parameter := range []string{"gssencmode=require", "sslcrl=revoked.pem", "keepalives_idle=30s", "hostaddr=db", "oauth_client_secret=" + secretWord} {
		name, _, _ := strings.Cut(parameter, "=")
		output := r.Fails(2, "run", "--listen=off", "--postgres", r.RoleURL()+"&"+parameter)
		assert.Contains(t, output, "the parameter "+name)
		assert.NotContains(t, output, secretWord)
	}
	// Only the server can tell that these are none of its settings.
	for _, name := range []string{"pgbouncer", "ssl"} {
		assert.Contains(t, r.Fails(1, "run", "--listen=off", "--postgres", r.RoleURL()+"&"+name+"=false"), `parameter "`+name+`"`)
	}
}

func TestServerWithoutTLS(t *testing.T) {
	testbed.SkipIfShort(t)
	t.Parallel()
	server, err := testbed.StartPostgres(testbed.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	r := rig.On(t, server, nil)
	for _, command := range []string{"check", "run"} {
		wrongDatabase := r.Fails(1, command, "--listen=off", "--postgres", "postgres://"+r.Role+"@"+server.Addr()+"/absent?sslmode=prefer")
		assert.Contains(t, wrongDatabase, `database "absent" does not exist`)
		assert.NotContains(t, wrongDatabase, "TLS")

		withTLS := r.Fails(1, command, "--listen=off", "--postgres", strings.Replace(r.RoleURL(), "disable", "verify-full", 1))
		assert.Contains(t, withTLS, "server refused TLS")
		assert.Contains(t, withTLS, "sslmode=disable")
	}
}

func TestStopWhileTheSlotIsBeingCreated(t *testing.T) {
	t.Parallel()
	r := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{}), nil).SQL(createT)
	writer, err := r.Connect().Begin(t.Context())
	require.NoError(t, err)
	_, err = writer.Exec(t.Context(), `SELECT txid_current()`)
	require.NoError(t, err)
	r.Launch().AwaitSQL("the slot waits for the writer", `SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'walsender' AND wait_event_type = 'Lock'`)

	r.Stop().AwaitSQL("the server has given the slot up", `SELECT count(*) = 0 FROM pg_replication_slots`)
	require.NoError(t, writer.Commit(t.Context()))
	require.NotContains(t, r.Start().Process.Log(), standingBy)
}

func TestNeverStandsInForAReplica(t *testing.T) {
	t.Parallel()
	r := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{}), nil).SQL(createT, `ALTER TABLE t ALTER v SET STORAGE EXTERNAL`)
	r.SQL(`INSERT INTO t VALUES (1, 0, repeat('x', 9000))`).Start().Sync()
	setStandbys := func(names string) {
		r.Admin(`ALTER SYSTEM SET synchronous_standby_names = '` + names + `'`).Admin(`SELECT pg_reload_conf()`)
	}
	const (
		letGo   = `SELECT NOT active FROM pg_replication_slots WHERE slot_name = 'pgcdc_' || current_database()`
		waiting = `SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
		cause   = "rather than stand in for a replica"
	)

	setStandbys("*")
	r.AwaitLog(cause).AwaitSQL("pgcdc has let go", letGo)
	writer, committed := r.Connect(), make(chan error)
	go func() {
		_, err := writer.Exec(t.Context(), `UPDATE t SET n = 1`)
		committed <- err
	}()
	r.AwaitSQL("the commit waits for a replica", waiting)

	// A new process does not take the slot either.
	r.Stop().Launch().AwaitLog(cause)
	require.False(t, r.Ready())
	r.AwaitSQL("the slot is still free", letGo).AwaitSQL("the commit still waits", waiting)

	startStandby(t, r.Postgres, testbed.PostgresOptions{Settings: map[string]string{"cluster_name": "east"}})
	require.NoError(t, <-committed)
	require.Contains(t, r.Fails(1, "status"), "stand in for a replica")
	_, fix, _ := strings.Cut(r.Fails(1, "check"), "waits instead\n  fix: ")
	statement, _, _ := strings.Cut(fix, "   (")
	require.Equal(t, `ALTER SYSTEM SET synchronous_standby_names = '"east"';`, statement)
	r.Admin(statement).Admin(`SELECT pg_reload_conf()`)
	require.Len(t, r.Sync().Equal("public.t"), 2)
	require.NotContains(t, r.SQL(`INSERT INTO t VALUES (2)`).Run("check"), "synchronous_standby_names")

	// Named there, it is meant to be one.
	setStandbys("pgcdc, *")
	r.Stop().Start() // which empties its cache of large values
	r.AwaitSQL("pgcdc is the synchronous standby", `SELECT count(*) = 1 FROM pg_stat_replication WHERE application_name = 'pgcdc' AND sync_state = 'sync'`)
	r.SQL(`UPDATE t SET n = 2`).Sync().Equal("public.t")
	setStandbys("")
}
