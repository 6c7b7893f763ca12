package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc/credentials"

	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/munge"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// DialOptions says how client and server know each other over TCP. A field that is
// empty is taken from its variable, then from its default. A unix socket needs none.
type DialOptions struct {
	// CA is the PEM file that vouches for the server: $RAILYARD_CA, or /etc/railyard/ca.pem.
	CA string
	// Cert is the client's certificate: $RAILYARD_CERT, or the first of ~/.config/railyard/client.pem
	// and /etc/railyard/client.pem that this user can read. Without one, or given /dev/null, the client uses MUNGE.
	Cert string
	// Key is the certificate's key: $RAILYARD_KEY, or Cert's own file.
	Key string
	// MungeSocket is munged's: $RAILYARD_MUNGE_SOCKET, or MUNGE's own default.
	MungeSocket string
	// Background is for a client that runs on every node, as agents do. While the server is away it
	// retries less often, so that thousands do not all connect in the second that the server is back.
	Background bool
}

func (o DialOptions) withDefaults() DialOptions {
	o.CA = cmp.Or(o.CA, os.Getenv("RAILYARD_CA"), certs.DefaultCA)
	o.Key = cmp.Or(o.Key, os.Getenv("RAILYARD_KEY"))
	o.MungeSocket = cmp.Or(o.MungeSocket, os.Getenv("RAILYARD_MUNGE_SOCKET"))
	switch o.Cert = cmp.Or(o.Cert, os.Getenv("RAILYARD_CERT")); o.Cert {
	case "":
		o.Cert = installedCert()
	case os.DevNull:
		o.Cert = ""
	}
	return o
}

func installedCert() string {
	paths := []string{certs.DefaultClient}
	if dir, err := os.UserConfigDir(); err == nil {
		paths = []string{filepath.Join(dir, "railyard", "client.pem"), certs.DefaultClient}
	}
	for _, path := range paths {
		if file, err := os.Open(path); err == nil {
			file.Close()
			return path
		}
	}
	return ""
}

func (o DialOptions) tlsConfig() (*tls.Config, error) {
	authorities, err := certs.ReadCAs(o.CA)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS13}
	if o.Cert != "" {
		pair, err := certs.ReadPair(o.Cert, o.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{*pair}
	}
	return config, nil
}

// handshaker reads the files for each connection, so that an agent takes up renewed ones.
type handshaker struct {
	credentials.TransportCredentials
	options DialOptions
	server  *server
}

func (h handshaker) Clone() credentials.TransportCredentials { return h }

func (h handshaker) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := h.options.tlsConfig()
	if err != nil {
		h.server.noteRefusal(err)
		return nil, nil, err
	}
	conn, info, err := credentials.NewTLS(config).ClientHandshake(ctx, h.server.address.Target, raw)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		h.server.noteRefusal(fault.Denied.Errorf("the server at %s is not trusted (%w); call it by a name in its certificate, and check that %s is its site's CA",
			h.server.address, untrusted.Err, h.options.CA))
	}
	if err != nil {
		return nil, nil, err
	}
	return conn, &session{TLSInfo: info.(credentials.TLSInfo)}, nil
}

// session is one TLS connection, with the MUNGE credential that was made for it.
type session struct {
	credentials.TLSInfo
	mu         sync.Mutex
	credential string
}

// mungeProof puts its connection's credential in each call. Only the first costs a process.
type mungeProof struct{ daemon munge.Daemon }

func (mungeProof) RequireTransportSecurity() bool { return true }

func (m mungeProof) GetRequestMetadata(ctx context.Context, _ ...string) (_ map[string]string, err error) {
	request, _ := credentials.RequestInfoFromContext(ctx)
	s := request.AuthInfo.(*session)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.credential == "" {
		if s.credential, err = m.daemon.Prove(ctx, s.State); err != nil && ctx.Err() != nil {
			return nil, wire.EncodeError(fault.Unavailable.Errorf("munged on this host did not answer in time; check on it, or allow the call longer"))
		} else if err != nil {
			return nil, wire.EncodeError(fault.Denied.Errorf(
				"cannot prove who is calling: there is no client certificate, and MUNGE failed (%w); start munged on this host, or name a certificate with --cert", err))
		}
	}
	return map[string]string{munge.Header: s.credential}, nil
}
