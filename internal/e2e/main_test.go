// Package e2e_test runs the pipeline end to end, and reads its topics with an
// independent client.
package e2e_test

import (
	"testing"

	"pgcdc/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const createT = `CREATE TABLE t (id int PRIMARY KEY, n int, v text)`
