package testbed

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// BuildBinary builds pgcdc, with or without the race detector, and returns its
// path, which is under the module's bin folder. An unchanged build is reused.
func BuildBinary(race bool) (path string, err error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	variant, flag, cgo := "plain", "-race=false", "CGO_ENABLED=0"
	if race {
		variant, flag, cgo = "race", "-race", "CGO_ENABLED=1"
	}
	path = filepath.Join(root, "bin", "testbed", variant, "pgcdc")
	cmd := exec.Command("go", "build", flag, "-buildvcs=false", "-o", path, "./cmd/pgcdc")
	cmd.Dir = root
	cmd.Env = append(os.Environ(), cgo)
	return path, withCache("build", func(string) error { return run(cmd) })
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	goMod := output("go", "env", "GOMOD")
	if goMod == "" || goMod == os.DevNull {
		return "", errors.New("cannot find pgcdc's source\n  fix: run from inside its checkout, with go on PATH")
	}
	return filepath.Dir(goMod), nil
})
