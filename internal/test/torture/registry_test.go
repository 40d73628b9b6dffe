//go:build torture

package torture

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// startRegistry serves as much of Confluent's API as pgcdc and the checker call, behind a proxy.
func startRegistry(r *rig.Rig) *testbed.Proxy {
	type body struct {
		Schema string `json:"schema"`
	}
	var schemas []body
	mux := http.NewServeMux()
	mux.HandleFunc("GET /subjects", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") })
	mux.HandleFunc("POST /subjects/{subject}/versions", func(w http.ResponseWriter, request *http.Request) {
		var posted body
		if err := json.NewDecoder(request.Body).Decode(&posted); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable) // the proxy has cut it short
			return
		}
		if !slices.Contains(schemas, posted) {
			schemas = append(schemas, posted)
		}
		fmt.Fprintf(w, `{"id": %d}`, slices.Index(schemas, posted)+1)
	})
	mux.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, request *http.Request) {
		if id, _ := strconv.Atoi(request.PathValue("id")); id < 1 || id > len(schemas) {
			http.NotFound(w, request)
		} else {
			_ = json.NewEncoder(w).Encode(schemas[id-1])
		}
	})
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		mux.ServeHTTP(w, request)
	}))
	r.T.Cleanup(server.Close)
	proxy, err := testbed.StartProxy(server.Listener.Addr().String())
	require.NoError(r.T, err)
	r.T.Cleanup(proxy.Stop)
	return proxy
}
