package checks_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestCheckNamesEveryFaultOfAServerAtOnce(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{
		Settings: map[string]string{
			"wal_level": "minimal", "max_wal_senders": "0", "max_replication_slots": "0", "max_slot_wal_keep_size": "1GB",
			"synchronous_standby_names": "ANY 1 (east, *)", "synchronous_commit": "local",
		},
		InitArgs: []string{"--encoding=SQL_ASCII"},
	})
	r := rig.On(t, server, nil).SQL(createT)
	r.Admin(`REVOKE CREATE ON DATABASE ` + r.Name + ` FROM ` + r.Name + `, ` + r.Role + `; DO $$ BEGIN EXECUTE (SELECT string_agg(
		format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', oid::regprocedure), ';') FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$`)
	found := findings(r, 1)
	expect(t, found,
		"error wal_level: wal_level is minimal…ALTER SYSTEM SET wal_level = logical;",
		"error senders: …max_wal_senders",
		"error slots: 0 of 0 replication slots…max_replication_slots",
		"error encoding: …SQL_ASCII",
		"error publication: …may not create…GRANT CREATE ON DATABASE",
		"error watermarks: …GRANT EXECUTE",
		"error synchronous: …synchronous_standby_names",
	)
	assert.Contains(t, r.Launch().Exits(1), "6 errors keep the pipeline from starting")

	for _, f := range found {
		if strings.HasPrefix(f.Fix, "GRANT") {
			r.Admin(statements(f))
		}
	}
	text := r.Fails(1, "check")
	assert.Contains(t, text, "5 errors, 0 warnings\n")
	assert.NotContains(t, text, "max_slot_wal_keep_size")
}

func TestCheckCountsThePipelinesOwnSlotsAndSenders(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{Settings: map[string]string{"max_wal_senders": "2", "max_replication_slots": "2"}})
	r := rig.On(t, server, nil).SQL(createT, `SELECT pg_create_physical_replication_slot('other')`)
	expect(t, findings(r, 0), "warning slots: 1 of 2…the replay window")
	r.SQL(`SELECT pg_drop_replication_slot('other')`).Start()
	r.AwaitRunning("both slots exist", func() bool { return rig.Query[int](r, `SELECT count(*) FROM pg_replication_slots`) == 2 })
	assert.Empty(t, findings(r, 0))

	first := r.Process
	r.Launch().AwaitLog("standing by")
	expect(t, findings(r, 0), "warning senders: …leaves none for a standby process")
	first.Kill()
	r.AwaitReady()

	other := rig.On(t, server, nil).SQL(createT).Set("name", r.Name)
	assert.Contains(t, other.Fails(1, "check"), "belongs to database "+r.Name)
}

func TestCheckKnowsStandbys(t *testing.T) {
	t.Parallel()
	primary := rig.OwnPostgres(t, testbed.PostgresOptions{})
	r := rig.On(t, primary, nil).SQL(createT)
	standby, err := primary.StartStandby(testbed.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(standby.Stop)
	r.Await("the standby streams", func() bool { return rig.Query[int](r, `SELECT count(*) FROM pg_stat_replication`) == 1 })
	if primary.Version() >= 17 {
		expect(t, findings(r, 0), "warning failover: …synchronized_standby_slots…sync_replication_slots")
	} else {
		assert.Empty(t, findings(r, 0))
	}

	r.Set("postgres", standby.URL(r.Role, r.Name))
	expect(t, findings(r, 1), "error standby: …reads only a primary")
	assert.Contains(t, r.Launch().Exits(1), "is a standby")
}

func TestCheckTriesToReplicateAndReadsTheGivenPublication(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE u (id int PRIMARY KEY)`).Set("publication", "given").Set("tables", "t,public.*")
	r.Admin(`ALTER ROLE ` + r.Role + ` NOREPLICATION`)
	expect(t, findings(r, 1),
		"error replication: …ALTER ROLE "+r.Role+" REPLICATION;",
		`error publication: publication given does not exist => CREATE PUBLICATION "given" FOR TABLE ONLY "public"."t", ONLY "public"."u";`,
	)
	// A superuser may replicate without the attribute, as the roles of managed servers do.
	r.Admin(`ALTER ROLE ` + r.Role + ` SUPERUSER; CREATE PUBLICATION given WITH (publish = 'insert')`)
	found := findings(r, 1)
	expect(t, found, "error publication: …leaves some changes out", "error unpublished: table public.t ", "warning unpublished: table public.u ")
	for _, f := range found {
		r.Admin(statements(f))
	}
	assert.Empty(t, findings(r, 0))

	r.Set("publication", "").Admin(`ALTER ROLE ` + r.Role + ` NOSUPERUSER REPLICATION; CREATE PUBLICATION pgcdc_` + r.Name)
	expect(t, findings(r, 1), "error publication: …does not own…OWNER TO")
}

// intercept serves Postgres's protocol up to the startup message, and returns a URL.
func intercept(r *rig.Rig, serve func(net.Conn, *pgproto3.StartupMessage)) string {
	listener, err := new(net.ListenConfig).Listen(r.T.Context(), "tcp", "127.0.0.1:0")
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				message, _ := pgproto3.NewBackend(conn, conn).ReceiveStartupMessage()
				if startup, ok := message.(*pgproto3.StartupMessage); ok {
					serve(conn, startup)
				}
			}()
		}
	}()
	return "postgres://postgres@" + listener.Addr().String() + "/" + r.Name + "?sslmode=disable"
}

func send(conn net.Conn, messages ...pgproto3.Message) {
	for _, message := range messages {
		data, _ := message.Encode(nil)
		_, _ = conn.Write(data)
	}
}

func TestCheckRefusesPoolersAndOldServers(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT)
	r.Set("postgres", intercept(r, func(client net.Conn, startup *pgproto3.StartupMessage) {
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.Postgres.Addr())
		if err != nil {
			return
		}
		defer server.Close()
		delete(startup.Parameters, "replication")
		send(server, startup)
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	expect(t, findings(r, 1), "error pooler: …direct connection")
	assert.Contains(t, r.Launch().Exits(1), "direct connection")

	r.Set("postgres", intercept(r, func(client net.Conn, startup *pgproto3.StartupMessage) {
		if startup.Parameters["idle_session_timeout"] != "" {
			send(client, &pgproto3.ErrorResponse{Severity: "FATAL", Code: "42704", Message: "unrecognized configuration parameter"})
			return
		}
		send(client, &pgproto3.AuthenticationOk{}, &pgproto3.ParameterStatus{Name: "server_version", Value: "13.4"}, &pgproto3.ReadyForQuery{TxStatus: 'I'})
	}))
	expect(t, findings(r, 1), "error version: the server is Postgres 13…14 or later")
	assert.Contains(t, r.Launch().Exits(1), "Postgres 13")
}

func TestRunWaitsOutAnOutageAndCheckNamesAGap(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT)
	var up atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case !up.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case request.Method == http.MethodPost:
			_, _ = io.WriteString(w, `{"id": 1}`)
		default:
			_, _ = io.WriteString(w, `[]`)
		}
	}))
	t.Cleanup(registry.Close)
	r.Set("registry", strings.Replace(registry.URL, "//", "//user:hunter2@", 1))
	nobody, err := testbed.StartProxy(r.Postgres.Addr())
	require.NoError(t, err)
	t.Cleanup(nobody.Stop)
	nobody.Cut()

	found := findings(r, 1, "--kafka", nobody.Addr(), "--postgres", "postgres://cdc:hunter2@"+nobody.Addr()+"/shop")
	expect(t, found, "error postgres: ", "error kafka: ", "error registry: ")
	assert.NotContains(t, fmt.Sprint(found), "hunter2")
	r.Launch().AwaitLog("waiting to recover")
	up.Store(true)
	r.AwaitReady().Sync().Stop()
	assert.Empty(t, findings(r, 0))

	slot := "pgcdc_" + r.Name
	r.Await("the slot is free", func() bool {
		return !rig.Query[bool](r, `SELECT active FROM pg_replication_slots WHERE slot_name = $1`, slot)
	})
	r.SQL(`INSERT INTO t VALUES (1)`, `SELECT pg_replication_slot_advance('`+slot+`', pg_current_wal_lsn())`)
	expect(t, findings(r, 1), "error gap: …the topics end at…--recover")
	r.SQL(`SELECT pg_drop_replication_slot('` + slot + `')`)
	expect(t, findings(r, 1), "error gap: …is missing")
	r.Start("--recover")
}
