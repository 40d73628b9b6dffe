package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Grants and ACLs are read from the manual, so that the tests prove it.
func securityPage() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "security.md"))
	return string(page), err
}

// The headings of the manual's two ways to set up a role.
const (
	OwningRole  = "A role that owns the tables"
	ReadingRole = "A role that owns nothing"
)

// Names stand in for those in the manual's examples.
type Names struct{ Database, Owner, Role, Password string }

// ApplicationSQL makes the owner of an application's tables, and leaves other
// roles no right in its database. A superuser runs it there.
func (n Names) ApplicationSQL() string {
	return n.rename(`
		CREATE ROLE app LOGIN PASSWORD 'change me';
		REVOKE ALL ON DATABASE shop FROM PUBLIC;
		REVOKE ALL ON SCHEMA public FROM PUBLIC;
		GRANT CONNECT, CREATE, TEMPORARY ON DATABASE shop TO app;
		GRANT USAGE, CREATE ON SCHEMA public TO app;`)
}

// RoleSQL is the manual's SQL under a heading, which makes pgcdc's role.
func (n Names) RoleSQL(heading string) (string, error) {
	page, err := securityPage()
	if err != nil {
		return "", err
	}
	_, section, _ := strings.Cut(page, "### "+heading+"\n")
	_, block, found := strings.Cut(section, "```sql\n")
	if !found {
		return "", fmt.Errorf("the manual has no SQL under %q", heading)
	}
	script, _, _ := strings.Cut(block, "```")
	return n.rename(script), nil
}

var exampleName = regexp.MustCompile(`\b(shop|app|cdc|change me)\b`)

func (n Names) rename(sql string) string {
	ours := map[string]string{"shop": n.Database, "app": n.Owner, "cdc": n.Role, "change me": n.Password}
	return exampleName.ReplaceAllStringFunc(sql, func(name string) string { return ours[name] })
}

var aclRow = regexp.MustCompile("(?m)^\\| `(.+)` \\| (.+) \\| `(.+)` \\| (prefixed|literal) \\| (.+) \\|$")

// Grant gives a user the ACLs that the manual lists for a command, such as "run",
// on the pipeline with that name.
func (k *Kafka) Grant(command, user, pipeline string) error {
	page, err := securityPage()
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.DirectBrokers()...))
	if err != nil {
		return err
	}
	defer client.Close()
	granted := false
	for _, row := range aclRow.FindAllStringSubmatch(page, -1) {
		if row[1] != command {
			continue
		}
		request, err := aclRequest(user, row[2], strings.Replace(row[3], "shop", pipeline, 1), row[4], row[5])
		if err != nil {
			return err
		}
		if err := createACLs(client, request); err != nil {
			return err
		}
		granted = true
	}
	if !granted {
		return fmt.Errorf("the manual lists no ACL for %s", command)
	}
	return nil
}

func aclRequest(user, resource, name, pattern, operations string) (_ *kmsg.CreateACLsRequest, err error) {
	acl := kmsg.CreateACLsRequestCreation{ResourceName: name, Principal: "User:" + user, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow}
	if acl.ResourceType, err = kmsg.ParseACLResourceType(strings.ReplaceAll(resource, " ", "_")); err != nil {
		return nil, err
	}
	if acl.ResourcePatternType, err = kmsg.ParseACLResourcePatternType(pattern); err != nil {
		return nil, err
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for operation := range strings.SplitSeq(operations, ", ") {
		if acl.Operation, err = kmsg.ParseACLOperation(operation); err != nil {
			return nil, err
		}
		request.Creations = append(request.Creations, acl)
	}
	return request, nil
}

// createACLs returns once every broker has them.
func createACLs(client *kgo.Client, request *kmsg.CreateACLsRequest) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err := request.RequestWith(ctx, client); err != nil {
		return err
	}
	last := request.Creations[len(request.Creations)-1]
	filter := &kmsg.DescribeACLsRequest{
		ResourceType: last.ResourceType, ResourceName: &last.ResourceName, ResourcePatternType: last.ResourcePatternType,
		Principal: &last.Principal, Operation: last.Operation, PermissionType: last.PermissionType,
	}
	for _, broker := range client.SeedBrokers() {
		for {
			response, err := filter.RequestWith(ctx, broker)
			if err != nil {
				return fmt.Errorf("wait for the ACLs on %s: %w", last.ResourceName, err)
			}
			if len(response.Resources) > 0 {
				break
			}
			time.Sleep(pollInterval)
		}
	}
	return nil
}
