// Package server is pgcdc's read-only HTTP listener: health, metrics and the
// built-in registry.
package server

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"pgcdc/internal/config"
	"pgcdc/record/fault"
)

// Handler serves /healthz, /readyz and /metrics, and the registry at every other path.
func Handler(ready func() bool, writeMetrics func(io.Writer), registry http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", registry)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not streaming", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeMetrics(w)
		metrics.WritePrometheus(w, true)
		metrics.WriteFDMetrics(w)
	})
	return mux
}

// Listen serves on an address, unless it is off, until stop is called.
func Listen(address string, handler http.Handler) (stop func(), err error) {
	if address == config.ListenOff {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fault.Advise(err, "give another address with the setting listen, or set it to off")
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	slog.Info("listening", "address", "http://"+listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
