package rig

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

// Binary is the path of pgcdc, built with the race detector if the tests are.
func (r *Rig) Binary() string {
	if r.Program != "" {
		return r.Program
	}
	path, err := binary()
	require.NoError(r.T, err)
	return path
}

// Background starts any command, and kills it when the test ends.
func (r *Rig) Background(args ...string) *testbed.Process {
	r.T.Helper()
	p, err := testbed.StartProcess(r.Binary(), args, r.Env()...)
	require.NoError(r.T, err)
	r.launched = append(r.launched, p)
	return p
}

// Launch starts pgcdc run on a new address, and does not wait for it.
func (r *Rig) Launch(flags ...string) *Rig {
	r.T.Helper()
	var err error
	r.Listen, err = testbed.FreeAddr()
	require.NoError(r.T, err)
	r.Process = r.Background(append([]string{"run", "--listen", r.Listen}, flags...)...)
	return r
}

// Start starts pgcdc run, and waits until it is ready.
func (r *Rig) Start(flags ...string) *Rig {
	r.T.Helper()
	return r.Launch(flags...).AwaitReady()
}

// AwaitReady waits until /readyz answers 200.
func (r *Rig) AwaitReady() *Rig {
	r.T.Helper()
	r.AwaitRunning("pgcdc is ready", r.Ready)
	return r
}

// AwaitRunning is Await, but fails at once if pgcdc has exited.
func (r *Rig) AwaitRunning(what string, condition func() bool) {
	r.T.Helper()
	r.Await(what, func() bool {
		require.False(r.T, r.Process.Exited(), "pgcdc exited before %s", what)
		return condition()
	})
}

// AwaitLog waits until the running pgcdc has logged some text.
func (r *Rig) AwaitLog(text string) *Rig {
	r.T.Helper()
	require.NoError(r.T, r.Process.WaitForLog(text, Patience))
	return r
}

// Stop ends pgcdc with SIGTERM, and requires status 0.
func (r *Rig) Stop() *Rig {
	r.T.Helper()
	require.NoError(r.T, r.Process.Signal(syscall.SIGTERM))
	r.Exits(0)
	return r
}

// Kill ends pgcdc with SIGKILL.
func (r *Rig) Kill() *Rig {
	r.Process.Kill()
	return r
}

// Exits waits until pgcdc has exited with a status, and returns its log.
func (r *Rig) Exits(status int) string {
	r.T.Helper()
	code, err := r.Process.Wait(Patience)
	require.NoError(r.T, err)
	require.Equal(r.T, status, code)
	return r.Process.Log()
}

// Get fetches a path from the running pgcdc. The status is 0 if nothing answers.
func (r *Rig) Get(path string) (status int, body string) {
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodGet, "http://"+r.Listen+path, http.NoBody)
	require.NoError(r.T, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// Ready reports whether /readyz answers 200.
func (r *Rig) Ready() bool {
	status, _ := r.Get("/readyz")
	return status == http.StatusOK
}

// AwaitMetric returns a series once it is above 0. Those of tables are refreshed only now and then.
func (r *Rig) AwaitMetric(series string) (value float64) {
	r.T.Helper()
	r.AwaitRunning(series+" is set", func() bool {
		value = r.Metric(series)
		return value > 0
	})
	return value
}

// Metric is the value of a series, named with its labels, or -1 if there is none.
func (r *Rig) Metric(series string) float64 {
	_, body := r.Get("/metrics")
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			require.NoError(r.T, err)
			return value
		}
	}
	return -1
}

// Result is how a command ended.
type Result struct {
	Out, Err string
	Status   int
}

// Try runs a command to its end.
func (r *Rig) Try(args ...string) Result {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), Patience)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, r.Binary(), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), r.Env()...), &out, &errOut
	err := cmd.Run()
	require.NotNil(r.T, cmd.ProcessState, "%v", err)
	require.NotContains(r.T, errOut.String(), "DATA RACE")
	return Result{out.String(), errOut.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its standard output.
func (r *Rig) Run(args ...string) string {
	r.T.Helper()
	result := r.Try(args...)
	require.Zero(r.T, result.Status, "pgcdc %v:\n%s%s", args, result.Out, result.Err)
	return result.Out
}

// Fails runs a command that must exit with a status, and returns all that it printed.
func (r *Rig) Fails(status int, args ...string) string {
	r.T.Helper()
	result := r.Try(args...)
	require.Equal(r.T, status, result.Status, "pgcdc %v:\n%s%s", args, result.Out, result.Err)
	return result.Out + result.Err
}
