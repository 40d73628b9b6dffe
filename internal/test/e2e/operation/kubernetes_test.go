package operation_test

import (
	"fmt"
	"net/http"
	"os/signal"
	"syscall"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"pgcdc/internal/config"
	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

type container struct {
	Args  []string
	Ports []struct {
		ContainerPort int `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

func shippedDeployment(t *testing.T) (replicas int, c container) {
	var deployment struct {
		Spec struct {
			Replicas int
			Strategy struct {
				RollingUpdate map[string]int `yaml:"rollingUpdate"`
			}
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(shipped(t, "deploy/kubernetes/deployment.yaml")), &deployment))
	require.Equal(t, map[string]int{"maxSurge": 1, "maxUnavailable": 0}, deployment.Spec.Strategy.RollingUpdate, "which is what the test plays")
	return deployment.Spec.Replicas, deployment.Spec.Template.Spec.Containers[0]
}

func TestShippedSettingsListenWhereTheProbesAsk(t *testing.T) {
	t.Parallel()
	_, c := shippedDeployment(t)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Flags(flags)
	require.NoError(t, flags.Set("config", "../../../../deploy/kubernetes/pgcdc.yaml"))
	cfg, err := config.Load(flags)
	require.NoError(t, err)
	require.NoError(t, cfg.Require("name", "postgres", "kafka", "tables"))
	require.Equal(t, fmt.Sprint("0.0.0.0:", c.Ports[0].ContainerPort), cfg.Listen)
}

func TestRollingUpdate(t *testing.T) {
	t.Parallel()
	replicas, c := shippedDeployment(t)
	require.Equal(t, []string{"run"}, c.Args)
	r := rig.New(t).SQL(createT)
	passes := func(pod *rig.Rig, path string) bool {
		status, _ := pod.Get(path)
		return status == http.StatusOK
	}
	var pods []*rig.Rig
	addPod := func() {
		pod := new(*r.Set("cache_dir", t.TempDir()).Launch())
		pod.AwaitRunning("the new pod is ready", func() bool { return passes(pod, c.Readiness.HTTPGet.Path) })
		pods = append(pods, pod)
	}
	useActive := func() {
		r.Await("a pod streams", func() bool {
			for _, pod := range pods {
				require.True(t, passes(pod, c.Liveness.HTTPGet.Path) && passes(pod, c.Readiness.HTTPGet.Path))
				if r.Process, r.Listen = pod.Process, pod.Listen; r.Ready() {
					return true
				}
			}
			return false
		})
	}
	for range replicas {
		addPod()
	}
	useActive()
	r.Sync()
	stop := keepInserting(r, r.URL())
	for range replicas {
		addPod()
		require.True(t, passes(pods[replicas], "/subjects/"+r.Name+".public.t-value/versions/latest"), "a ready pod has the schemas")
		pods[0].Stop()
		pods = pods[1:]
		useActive()
		awaitFlow(r)
	}
	stop()
	requireEachInsertOnce(r)

	// A pod that cannot reach Kafka must hold the update up.
	nobody, err := testbed.FreeAddr()
	require.NoError(t, err)
	require.False(t, passes(r.Launch("--kafka", nobody).AwaitLog("waiting to recover"), c.Readiness.HTTPGet.Path))
}

func TestHangUpIsACleanStop(t *testing.T) {
	t.Parallel()
	// Under nohup, pgcdc would inherit an ignored SIGHUP. A signal that is handled here is not inherited so.
	_, stop := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	defer stop()
	r := rig.New(t).SQL(createT).Start()
	require.NoError(t, r.Process.Signal(syscall.SIGHUP))
	require.Regexp(t, `stopped cause="hangup`, r.Exits(0))
}
