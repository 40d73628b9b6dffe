package operation_test

import (
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// grantInPostgres makes the table orders, and runs the SQL under a heading of the manual.
func grantInPostgres(r *rig.Rig, heading, role, password string) {
	r.T.Helper()
	script, err := testbed.Names{Database: r.Name, Owner: r.Name, Role: role, Password: password}.RoleSQL(heading)
	require.NoError(r.T, err)
	r.SQL(`CREATE TABLE orders (id int PRIMARY KEY, note text); ALTER TABLE orders ALTER note SET STORAGE EXTERNAL`).Admin(script)
}

func grantInKafka(r *rig.Rig, command, user, name string) {
	r.T.Helper()
	require.NoError(r.T, r.Kafka.Grant(command, user, name))
}
