package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pgcdc/record/fault"
)

// clientOptions are what libpq's parameters ask for and pgx does not know. It
// would send them to the server as settings.
type clientOptions struct {
	dialer                 net.Dialer
	addresses              []string // one for each host, where it is not to be looked up
	minVersion, maxVersion uint16
}

var clientParameters = map[string]func(o *clientOptions, value string) error{
	"hostaddr": (*clientOptions).setAddresses,
	"keepalives": func(o *clientOptions, value string) error {
		return withCount(value, func(on int) {
			if on == 0 {
				o.dialer.KeepAlive, o.dialer.KeepAliveConfig.Enable = -1, false
			}
		})
	},
	"keepalives_idle": func(o *clientOptions, value string) error {
		return withCount(value, func(n int) { o.dialer.KeepAliveConfig.Idle = time.Duration(n) * time.Second })
	},
	"keepalives_interval": func(o *clientOptions, value string) error {
		return withCount(value, func(n int) { o.dialer.KeepAliveConfig.Interval = time.Duration(n) * time.Second })
	},
	"keepalives_count": func(o *clientOptions, value string) error {
		return withCount(value, func(n int) { o.dialer.KeepAliveConfig.Count = n })
	},
	"tcp_user_timeout": func(o *clientOptions, value string) error {
		return withCount(value, func(millis int) { o.dialer.Control = userTimeout(millis) })
	},
	"ssl_min_protocol_version": func(o *clientOptions, value string) error { return parseTLSVersion(value, &o.minVersion) },
	"ssl_max_protocol_version": func(o *clientOptions, value string) error { return parseTLSVersion(value, &o.maxVersion) },

	// pgcdc sets these itself, or they change nothing without GSSAPI.
	"fallback_application_name": anyValue, "replication": anyValue, "gsslib": anyValue, "gssdelegation": anyValue,
	// Postgres 14 and later never compress.
	"sslcompression": anyValue,

	"gssencmode": only("disable", "prefer"), "load_balance_hosts": only("disable"), "requiressl": only("0"),
	"sslcrl": only(), "sslcrldir": only(), "sslkeylogfile": only(), "requirepeer": only(), "scram_client_key": only(), "scram_server_key": only(),
	"oauth_issuer": only(), "oauth_client_id": only(), "oauth_client_secret": only(), "oauth_scope": only(),
}

// clientVariables stand in for parameters that are left out.
var clientVariables = map[string]string{
	"hostaddr": "PGHOSTADDR", "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
}

// takeClientOptions removes the client's parameters from those for the server.
func takeClientOptions(parameters map[string]string) (*clientOptions, error) {
	o := &clientOptions{dialer: net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true}}}
	for _, name := range slices.Sorted(maps.Keys(clientParameters)) {
		value := cmp.Or(parameters[name], os.Getenv(clientVariables[name]))
		delete(parameters, name)
		if value == "" {
			continue
		}
		if err := clientParameters[name](o, value); err != nil {
			return nil, fmt.Errorf("the parameter %s %w", name, err)
		}
	}
	return o, nil
}

func anyValue(*clientOptions, string) error { return nil }

// only accepts just the given values of a parameter, which ask for what pgcdc does anyway.
func only(values ...string) func(*clientOptions, string) error {
	return func(_ *clientOptions, value string) error {
		switch {
		case slices.Contains(values, value):
			return nil
		case len(values) == 0:
			return fault.Advise(errors.New("is not supported"), "remove it")
		}
		return fault.Advise(errors.New("is not supported with that value"), "remove it, or set it to "+strings.Join(values, " or "))
	}
}

func withCount(value string, use func(int)) error {
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return fault.Advise(errors.New("is not a whole number"), "write it in digits, with no unit")
	}
	use(int(n))
	return nil
}

func parseTLSVersion(value string, version *uint16) error {
	*version = map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}[strings.ToLower(value)]
	if *version == 0 {
		return fault.Advise(errors.New("is not a version of TLS"), "write TLSv1.2 or TLSv1.3")
	}
	return nil
}

// userTimeout has an effect only on Linux, as in libpq.
func userTimeout(millis int) func(network, _ string, conn syscall.RawConn) error {
	const tcpUserTimeout = 18
	return func(network, _ string, conn syscall.RawConn) (err error) {
		if runtime.GOOS != "linux" || network == "unix" {
			return nil
		}
		controlErr := conn.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, millis) })
		return cmp.Or(controlErr, err)
	}
}

func (o *clientOptions) setAddresses(value string) error {
	o.addresses = strings.Split(value, ",")
	if slices.ContainsFunc(o.addresses, func(address string) bool { return address != "" && net.ParseIP(address) == nil }) {
		return fault.Advise(errors.New("is not an IP address"), "give a name as the host instead")
	}
	return nil
}

var errHostaddr = fault.Advise(errors.New("the parameter hostaddr does not match the hosts"), "give one address for each host")

// apply has a connection follow the options. It returns the addresses given for each host.
func (o *clientOptions) apply(conn *pgconn.Config, attempts []*pgconn.FallbackConfig) (addresses map[string][]string, err error) {
	var hosts []string
	for i, attempt := range attempts {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = o.minVersion, o.maxVersion
		}
		// Under sslmode prefer or allow, a host is tried both with TLS and without.
		if (attempt.TLSConfig == nil) == (attempts[0].TLSConfig == nil) || attempt.Host != attempts[i-1].Host {
			hosts = append(hosts, attempt.Host)
		}
	}
	if o.addresses != nil && len(o.addresses) != len(hosts) {
		return nil, errHostaddr
	}
	addresses = map[string][]string{}
	for i, address := range o.addresses {
		if address != "" {
			addresses[hosts[i]] = append(addresses[hosts[i]], address)
		}
	}
	lookUp := conn.LookupFunc
	conn.DialFunc = o.dialer.DialContext
	conn.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		if addresses[host] != nil {
			return addresses[host], nil
		}
		return lookUp(ctx, host)
	}
	return addresses, nil
}
