package etcdstore

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// Config says where a store is and how to reach it.
type Config struct {
	// URL is etcd://HOST:PORT[,HOST:PORT...][/NAME]. NAME, by default "railyard", starts all the store's keys.
	URL string
	// CA, Cert and Key are PEM files. With any of them, etcd is called over TLS.
	CA, Cert, Key string
	// Plaintext allows members on other hosts without TLS.
	Plaintext bool
}

func (c Config) tls() bool { return c.CA != "" || c.Cert != "" || c.Key != "" }

// Check reports what is wrong with the settings, without calling etcd.
func (c Config) Check() error {
	_, _, err := c.parse()
	return err
}

func (c Config) parse() (members []string, prefix string, err error) {
	rest, isEtcd := strings.CutPrefix(c.URL, "etcd://")
	list, name, _ := strings.Cut(rest, "/")
	members = strings.Split(list, ",")
	if name = strings.TrimSuffix(name, "/"); name == "" {
		name = "railyard"
	}
	switch {
	case strings.Contains(c.URL, "@"):
		return nil, "", fault.Invalid.Errorf("the store's address has a user or password in it; give etcd a client certificate with --etcd-cert and --etcd-key")
	// A name with a slash could put one store's keys among another's.
	case !isEtcd || strings.ContainsAny(name, "/?# ") || slices.ContainsFunc(members, malformed):
		return nil, "", fault.Invalid.Errorf("%.200q is no store's address; write etcd://HOST:PORT[,HOST:PORT...][/NAME]", c.URL)
	case (c.Cert == "") != (c.Key == ""):
		return nil, "", fault.Invalid.Errorf("a client certificate for etcd needs both --etcd-cert and --etcd-key")
	case c.tls() && c.Plaintext:
		return nil, "", fault.Invalid.Errorf("--etcd-plaintext contradicts the TLS files given for etcd; leave one out")
	case !c.tls() && !c.Plaintext && slices.ContainsFunc(members, remote):
		return nil, "", fault.Invalid.Errorf("%s is on another host, and whoever can reach it could rewrite the store; give --etcd-ca, --etcd-cert and --etcd-key, or --etcd-plaintext on a network that users cannot reach", c.URL)
	}
	return members, "/" + name + "/", nil
}

func malformed(member string) bool {
	host, port, err := net.SplitHostPort(member)
	_, notNumber := strconv.ParseUint(port, 10, 16)
	return err != nil || notNumber != nil || host == "" || strings.Contains(host, " ")
}

func remote(member string) bool {
	host, _, _ := net.SplitHostPort(member)
	address, _ := netip.ParseAddr(host)
	return host != "localhost" && !address.IsLoopback()
}

// connect does not wait for a member to answer.
func (c Config) connect() (*keyspace, error) {
	members, prefix, err := c.parse()
	if err != nil {
		return nil, err
	}
	config := etcd.Config{
		Endpoints: members,
		Logger:    zap.NewNop(),
		// gRPC's shortest. It takes a member that hangs out of the rotation.
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(noteCause),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: 10 * time.Second,
			}),
		},
	}
	if c.tls() {
		// It reads the certificate anew for each connection, so a renewed one needs no restart.
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: c.CA, CertFile: c.Cert, KeyFile: c.Key}).ClientConfig(); err != nil {
			return nil, fault.BadInput.Errorf("cannot read the TLS files for etcd: %w; check --etcd-ca, --etcd-cert and --etcd-key", err)
		}
	}
	client, err := etcd.New(config)
	if err != nil {
		return nil, fault.Unavailable.Errorf("cannot call %s: %w", c.URL, err)
	}
	return &keyspace{client: client, url: c.URL, prefix: prefix, format: currentFormat(), patience: patience}, nil
}
