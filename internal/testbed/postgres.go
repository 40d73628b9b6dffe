package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresOptions changes how a server is set up. The zero value is ready for
// logical decoding, does not fsync, and trusts every user.
type PostgresOptions struct {
	// Settings override or add to postgresql.conf.
	Settings map[string]string
	// HBA holds pg_hba.conf lines that come before the ones that trust everybody.
	HBA []string
	// TLS, if set, is offered to clients, and its CA vouches for their certificates.
	TLS *Certificates
	// InitArgs are added to initdb's arguments, or to pg_basebackup's for a standby.
	InitArgs []string
}

// Postgres is a throwaway server whose superuser is "postgres".
type Postgres struct {
	// Dir is the data directory.
	Dir string

	addr    string
	binDir  string
	version int
	owner   *syscall.Credential
	process *Process
}

// StartPostgres starts a new server from the programs in $PGCDC_TEST_PG_BIN, or
// else from the installed ones.
func StartPostgres(options PostgresOptions) (*Postgres, error) {
	binDir, err := postgresBinDir()
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		"listen_addresses":          loopback,
		"unix_socket_directories":   "",
		"wal_level":                 "logical",
		"max_replication_slots":     "200",
		"max_wal_senders":           "100",
		"max_connections":           "300",
		"max_prepared_transactions": "20",
		"fsync":                     "off",
	}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	return newPostgres(binDir, options,
		"initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
}

// StartStandby starts a streaming standby that inherits this server's settings.
func (p *Postgres) StartStandby(options PostgresOptions) (*Postgres, error) {
	return newPostgres(p.binDir, options,
		"pg_basebackup", "--dbname="+p.URL("postgres", "postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// newPostgres starts a server on a data directory that the given program fills.
func newPostgres(binDir string, options PostgresOptions, program string, args ...string) (_ *Postgres, err error) {
	p := &Postgres{binDir: binDir}
	if p.addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if p.owner, err = postgresOwner(); err != nil {
		return nil, err
	}
	if p.Dir, err = os.MkdirTemp("", "pgcdc-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Stop()
		}
	}()
	if err := p.own(p.Dir); err != nil {
		return nil, err
	}
	if err := run(p.command(program, append(args, options.InitArgs...)...)); err != nil {
		return nil, err
	}
	if _, err := fmt.Sscanf(output(p.Bin("postgres"), "--version"), "postgres (PostgreSQL) %d", &p.version); err != nil {
		return nil, fmt.Errorf("read the server's version: %w", err)
	}
	if err := p.configure(options); err != nil {
		return nil, err
	}
	if err := p.Start(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Postgres) configure(options PostgresOptions) error {
	settings := map[string]string{"port": portOf(p.addr)}
	if tls := options.TLS; tls != nil {
		settings["ssl"] = "on"
		// Postgres wants to own its key, and may have no right to read the originals.
		for name, path := range map[string]string{"ssl_ca_file": tls.CA, "ssl_cert_file": tls.ServerCert, "ssl_key_file": tls.ServerKey} {
			settings[name] = filepath.Base(path)
			if err := p.copyIn(path, "", ""); err != nil {
				return err
			}
		}
	}
	maps.Copy(settings, options.Settings)
	var lines strings.Builder
	escape := strings.NewReplacer(`'`, `''`, `\`, `\\`)
	for name, value := range settings {
		fmt.Fprintf(&lines, "%s = '%s'\n", name, escape.Replace(value))
	}
	return errors.Join(
		p.copyIn(filepath.Join(p.Dir, "postgresql.conf"), "", lines.String()),
		p.copyIn(filepath.Join(p.Dir, "pg_hba.conf"), strings.Join(options.HBA, "\n")+"\n", ""))
}

// copyIn writes a file into the data directory with text before and after it.
func (p *Postgres) copyIn(path, before, after string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	target := filepath.Join(p.Dir, filepath.Base(path))
	if err := os.WriteFile(target, []byte(before+string(content)+after), 0o600); err != nil {
		return err
	}
	return p.own(target)
}

func (p *Postgres) own(path string) error {
	if p.owner == nil {
		return nil
	}
	return os.Chown(path, int(p.owner.Uid), int(p.owner.Gid))
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(p.Bin(program), append([]string{"-D", p.Dir}, args...)...)
	cmd.Dir = p.Dir
	cmd.Env = append(os.Environ(), "LC_ALL=C", "HOME="+p.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

// Addr returns the server's host:port, which stays the same across restarts.
func (p *Postgres) Addr() string { return p.addr }

// URL returns a connection URL without a password or TLS.
func (p *Postgres) URL(user, database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(user), Host: p.addr, Path: "/" + database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Bin returns the path of one of Postgres's programs, such as psql or pgbench.
func (p *Postgres) Bin(program string) string { return filepath.Join(p.binDir, program) }

// Version returns the server's major version.
func (p *Postgres) Version() int { return p.version }

// Log returns what the server has logged since it last started.
func (p *Postgres) Log() string { return p.process.Log() }

// Start starts the server again after Shutdown, and waits until it takes connections.
func (p *Postgres) Start() error {
	if p.process != nil && !p.process.Exited() {
		return errors.New("the Postgres server is already running")
	}
	// Unlike SIGKILL, SIGQUIT ends the backends too and frees their shared memory.
	process, err := start(p.command("postgres"), syscall.SIGQUIT)
	if err != nil {
		return err
	}
	p.process = process
	return process.await(patience, p.ping)
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.URL("postgres", "postgres"))
	if err == nil {
		return conn.Close(ctx)
	}
	const invalidAuthorization = "28"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, invalidAuthorization) {
		return nil // the caller's HBA lines at work: the server is up
	}
	return err
}

// Shutdown stops the server and keeps its data. The mode is "fast", or
// "immediate" for a crash.
func (p *Postgres) Shutdown(mode string) error {
	signal, ok := map[string]syscall.Signal{"fast": syscall.SIGINT, "immediate": syscall.SIGQUIT}[mode]
	if !ok {
		return fmt.Errorf("shutdown mode %q is neither fast nor immediate", mode)
	}
	if err := p.process.Signal(signal); err != nil {
		return fmt.Errorf("shut down Postgres: %w", err)
	}
	_, err := p.process.Wait(patience)
	return err
}

// Promote makes a standby a primary, and waits until it takes writes.
func (p *Postgres) Promote() error {
	return run(p.command("pg_ctl", "promote", "--wait"))
}

// Stop ends the server for good and removes its data.
func (p *Postgres) Stop() {
	if p.process != nil && p.Shutdown("immediate") != nil {
		p.process.Kill()
	}
	_ = os.RemoveAll(p.Dir) // a leftover in the temporary folder harms nothing
}
