package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// faultyRegistry is a real registry behind a front that can misbehave.
type faultyRegistry struct {
	url, direct string
	fault       atomic.Value // "", "hang", "fail", "fail for t" or "refuse"
	faulted     atomic.Int32
}

func startRegistry(t *testing.T) *faultyRegistry {
	testbed.SkipIfShort(t)
	registry, err := testbed.StartRegistry()
	require.NoError(t, err)
	t.Cleanup(registry.Stop)
	target, err := url.Parse(registry.URL())
	require.NoError(t, err)
	f, proxy := &faultyRegistry{direct: registry.URL()}, httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fault := f.fault.Load(); {
		case fault == "hang":
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		case fault == "fail" || fault == "fail for t" && r.Method == http.MethodPost && strings.Contains(r.URL.Path, ".public.t-"):
			http.Error(w, "down", http.StatusInternalServerError)
		case fault == "refuse" && r.Method == http.MethodPost && strings.Contains(r.URL.Path, ".public.other-"):
			http.Error(w, `{"error_code": 409, "message": "incompatible"}`, http.StatusConflict)
		default:
			proxy.ServeHTTP(w, r)
			return
		}
		f.faulted.Add(1)
	}))
	t.Cleanup(front.Close)
	f.url = front.URL
	return f
}

func TestExternalRegistry(t *testing.T) {
	t.Parallel()
	registry := startRegistry(t)
	r := rig.New(t).Set("registry", registry.url).SQL(createT, fill("t", 3), `CREATE TABLE other (LIKE t INCLUDING ALL)`).Start().Sync()
	r.Equal("public.t")

	// Outages while a column is added are waited out.
	registry.fault.Store("hang")
	r.SQL(`ALTER TABLE t ADD c int; INSERT INTO t VALUES (4, 4, 'v', 4)`)
	r.AwaitRunning("a request has timed out", func() bool { return registry.faulted.Load() >= 1 })
	registry.fault.Store("fail")
	time.Sleep(rig.Scale(0, time.Minute))
	r.AwaitRunning("requests have failed", func() bool { return registry.faulted.Load() >= 3 })
	registry.fault.Store("")
	require.Len(t, r.Sync().Equal("public.t"), 4)

	// A breaking change moves one table, and the other goes on.
	rule, err := http.NewRequest(http.MethodPut, registry.direct+"/config/"+r.Name+".public.t-value", strings.NewReader(`{"compatibility": "BACKWARD"}`))
	require.NoError(t, err)
	rule.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(rule)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
	recoveries := r.Metric("pgcdc_recoveries_total")
	r.SQL(`INSERT INTO other VALUES (1)`, `ALTER TABLE t ALTER n TYPE text; INSERT INTO t VALUES (5, 'five')`, `INSERT INTO other VALUES (2)`).Sync()
	require.Equal(t, r.Name+".public.t.v2", r.Table("public.t").History.Latest().Topic)
	r.Equal("public.t")
	require.Len(t, r.Equal("public.other"), 2)
	require.Equal(t, recoveries, r.Metric("pgcdc_recoveries_total"))

	// So does a schema that the registry refuses.
	registry.fault.Store("refuse")
	r.SQL(`ALTER TABLE other ADD c int`).Sync().Equal("public.other")
	require.Contains(t, r.Table("public.other").Alarm, "the registry refuses")

	// The same registry may move, but another would change the keys.
	r.Stop().Set("registry", registry.direct).Start().Stop()
	require.Contains(t, r.Set("registry", "").Launch().Exits(1), "would change every key")
}

func TestRegistryWithoutThePipeline(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, fill("t", 1)).Start().Sync()
	address, err := testbed.FreeAddr()
	require.NoError(t, err)
	require.NoError(t, r.Background("registry", "--listen", address).WaitForLog("listening", rig.Patience))

	r.SQL(`ALTER TABLE t RENAME n TO m`).Sync().Stop()
	r.Listen = address
	events := r.Equal("public.t")
	_, schema := r.Get(fmt.Sprint("/schemas/ids/", events[len(events)-1].SchemaID, "/schema"))
	require.Contains(t, schema, `"name":"m"`)
}
