package testbed

import "testing"

// SkipIfShort skips a test that needs a server under go test -short, which is
// meant to answer in seconds. Call it before the server is started.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a server, so it does not run with -short")
	}
}
