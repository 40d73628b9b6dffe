//go:build torture

package torture

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// node is a machine that runs pgcdc, with its own link to Postgres.
type node struct {
	rig            *rig.Rig
	binary, listen string
	link           *testbed.Proxy
	process        atomic.Pointer[testbed.Process]

	mu   sync.Mutex
	runs []*testbed.Process
}

func startNode(r *rig.Rig, binary string) *node {
	listen, err := testbed.FreeAddr()
	require.NoError(r.T, err)
	link, err := r.Postgres.StartProxy(roundTrip)
	require.NoError(r.T, err)
	r.T.Cleanup(link.Stop)
	n := &node{rig: r, binary: binary, listen: listen, link: link}
	require.NoError(r.T, n.start())
	r.T.Cleanup(func() { n.process.Load().Kill() })
	return n
}

func (n *node) start() error {
	p, err := testbed.StartProcess(n.binary, []string{"run", "--listen", n.listen, "--postgres", n.rig.Through(n.link.Addr())}, n.rig.Env()...)
	if err == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.runs = append(n.runs, p)
		n.process.Store(p)
	}
	return err
}

// metric is 0 if the node does not answer in time, as when it is frozen.
func (n *node) metric(name string) float64 {
	client := http.Client{Timeout: 300 * time.Millisecond}
	response, err := client.Get("http://" + n.listen + "/metrics")
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(line, 64)
	return value
}

// lead makes this the process that the rig waits for.
func (n *node) lead() *rig.Rig {
	n.rig.Process, n.rig.Listen = n.process.Load(), n.listen
	return n.rig
}

// exits returns the last words of the runs that ended other than by SIGKILL.
func (n *node) exits() (logs []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.runs {
		if status, err := p.Wait(0); err == nil && status != -1 {
			logs = append(logs, tail(p.Log()))
		}
	}
	return logs
}

func (n *node) log() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var all strings.Builder
	for _, p := range n.runs {
		all.WriteString("--- a new process\n" + p.Log())
	}
	return all.String()
}

func tail(log string) string { return log[max(len(log)-1500, 0):] }
