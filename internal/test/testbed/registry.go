package testbed

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"slices"
)

const apicurioVersion = "2.3.1.Final"

// Registry is a throwaway Apicurio schema registry that keeps its schemas in memory.
type Registry struct {
	addr    string
	dir     string
	process *Process
}

// StartRegistry starts a registry and waits until it answers.
func StartRegistry() (*Registry, error) {
	java, err := Java()
	if err != nil {
		return nil, err
	}
	jar, err := fetchRegistry()
	if err != nil {
		return nil, err
	}
	r := &Registry{}
	if r.addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "pgcdc-registry-"); err != nil {
		return nil, err
	}
	cmd := exec.Command(java, slices.Concat(quickJVM, []string{"-Djava.io.tmpdir=" + r.dir, "-jar", jar})...)
	cmd.Dir = r.dir
	cmd.Env = append(os.Environ(), "QUARKUS_HTTP_HOST="+host(), "QUARKUS_HTTP_PORT="+portOf(r.addr))
	if r.process, err = start(cmd, killWithParent); err == nil {
		err = r.process.await(patience, r.ping)
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

func fetchRegistry() (jar string, err error) {
	dir, err := fetchWithMaven("apicurio-"+apicurioVersion, "",
		"unpack", "-Dartifact=io.apicurio:apicurio-registry-app:"+apicurioVersion+":tar.gz:all")
	if err != nil {
		return "", err
	}
	jars, _ := fs.Glob(os.DirFS(dir), "*-runner.jar") // the pattern is well formed
	if len(jars) != 1 {
		return "", fmt.Errorf("%s does not hold the registry's jar\n  fix: remove that folder", dir)
	}
	return dir + "/" + jars[0], nil
}

func (r *Registry) ping(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL()+"/subjects", http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}

// Addr returns the registry's host:port.
func (r *Registry) Addr() string { return r.addr }

// URL returns the base of the registry's Confluent-compatible API.
func (r *Registry) URL() string { return "http://" + r.addr + "/apis/ccompat/v6" }

// Stop ends the registry, which forgets its schemas.
func (r *Registry) Stop() {
	if r.process != nil {
		r.process.Kill()
	}
	_ = os.RemoveAll(r.dir) // a leftover in the temporary folder harms nothing
}
