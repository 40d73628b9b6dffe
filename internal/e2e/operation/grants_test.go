package operation_test

import (
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/internal/rig"
)

// grantInPostgres makes the table orders, takes away what every role has by
// default, and runs the SQL under a heading of the manual.
func grantInPostgres(r *rig.Rig, heading, role, password string) {
	r.T.Helper()
	_, section, _ := strings.Cut(shipped(r.T, "docs/security.md"), "### "+heading+"\n")
	_, block, found := strings.Cut(section, "```sql\n")
	require.True(r.T, found, "the manual has no SQL under %q", heading)
	script, _, _ := strings.Cut(block, "```")

	ours := map[string]string{"cdc": role, "change me": password, "shop": r.Name, "app": r.Name}
	rename := func(sql string) string {
		return regexp.MustCompile(`\b(cdc|change me|shop|app)\b`).ReplaceAllStringFunc(sql, func(word string) string { return ours[word] })
	}
	r.SQL(`CREATE TABLE orders (id int PRIMARY KEY, note text); ALTER TABLE orders ALTER note SET STORAGE EXTERNAL`)
	r.Admin(rename(`
		ALTER DATABASE shop OWNER TO postgres;
		REVOKE ALL ON DATABASE shop FROM PUBLIC;
		REVOKE ALL ON SCHEMA public FROM PUBLIC;
		GRANT CONNECT ON DATABASE shop TO app;
		GRANT USAGE, CREATE ON SCHEMA public TO app;` + script))
}

var aclRow = regexp.MustCompile("(?m)^\\| `(.+)` \\| (.+) \\| `(.+)` \\| (prefixed|literal) \\| (.+) \\|$")

// grantInKafka gives a user the ACLs that the manual lists for a command, with
// name in the place of the pipeline's.
func grantInKafka(r *rig.Rig, command, user, name string) {
	r.T.Helper()
	admin, granted := kafkaAdmin(r), 0
	for _, row := range aclRow.FindAllStringSubmatch(shipped(r.T, "docs/security.md"), -1) {
		if row[1] != command {
			continue
		}
		acl := parseACL(r, row[2], strings.Replace(row[3], "shop", name, 1), row[4], row[5]).Allow("User:" + user).AllowHosts("*")
		created, err := admin.CreateACLs(r.T.Context(), acl)
		require.NoError(r.T, err)
		r.Await("the broker has the ACLs", func() bool { return countACLs(r, admin, acl) == len(created) })
		granted++
	}
	require.NotZero(r.T, granted, "the manual lists no ACL for %s", command)
}

func parseACL(r *rig.Rig, resource, name, pattern, operations string) *kadm.ACLBuilder {
	acl := kadm.NewACLs()
	map[string]func(...string) *kadm.ACLBuilder{"topic": acl.Topics, "transactional id": acl.TransactionalIDs, "group": acl.Groups}[resource](name)
	patternType, err := kmsg.ParseACLResourcePatternType(pattern)
	require.NoError(r.T, err)
	var allowed []kadm.ACLOperation
	for operation := range strings.SplitSeq(operations, ", ") {
		parsed, err := kmsg.ParseACLOperation(operation)
		require.NoError(r.T, err)
		allowed = append(allowed, parsed)
	}
	return acl.ResourcePatternType(patternType).Operations(allowed...)
}

func countACLs(r *rig.Rig, admin *kadm.Client, filter *kadm.ACLBuilder) (count int) {
	results, err := admin.DescribeACLs(r.T.Context(), filter)
	require.NoError(r.T, err)
	for _, result := range results {
		count += len(result.Described)
	}
	return count
}
