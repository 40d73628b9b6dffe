package testbed_test

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestServerDiesWithItsParentAndNoSooner(t *testing.T) {
	testbed.SkipIfShort(t)
	if os.Getenv("PGCDC_TEST_PARENT") != "" {
		started := make(chan *testbed.Postgres)
		go func() {
			runtime.LockOSThread() // so the thread ends with this goroutine
			started <- startPostgres(t, testbed.PostgresOptions{})
		}()
		pg := <-started
		query(t, pg.URL("postgres", "postgres"), "SELECT pg_sleep(0.2)")
		fmt.Println(pg.Addr(), pg.Dir, "ready")
		time.Sleep(time.Hour)
	}
	parent, err := testbed.StartProcess(os.Args[0], []string{"-test.run", t.Name()}, "PGCDC_TEST_PARENT=1")
	require.NoError(t, err)
	defer parent.Kill()
	require.NoError(t, parent.WaitForLog(" ready\n", time.Minute))
	addr, dir, _ := strings.Cut(strings.TrimSuffix(parent.Log(), " ready\n"), " ")
	defer os.RemoveAll(dir)
	refuses := func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err != nil
	}
	require.False(t, refuses())
	parent.Kill()
	require.Eventually(t, refuses, time.Minute, 20*time.Millisecond)
}
