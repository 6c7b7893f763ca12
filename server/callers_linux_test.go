package server_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/auth/munge"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// asUser runs f on a thread of that user, whom the kernel then names to a socket's peer and to munged.
func asUser(t *testing.T, uid uint32, f func() error) {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "calling as other users needs root")
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(uid), uintptr(uid), uintptr(uid)); errno != 0 {
			done <- errno
			return
		}
		done <- f()
	}()
	testenv.Must(t, <-done)
}

// over makes calls on one open connection.
func over(t *testing.T, conn net.Conn, options ...grpc.DialOption) *grpc.ClientConn {
	client, err := grpc.NewClient("passthrough:///localhost", append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))...)
	testenv.Must(t, err)
	t.Cleanup(func() {
		client.Close()
		conn.Close()
	})
	client.Connect()
	return client
}

func onSocket(t *testing.T, address string, uid uint32) *grpc.ClientConn {
	var conn net.Conn
	asUser(t, uid, func() (err error) {
		conn, err = net.Dial("unix", strings.TrimPrefix(address, "unix://"))
		return err
	})
	return over(t, conn)
}

// handshake connects from a loopback address, with the certificate in that file if one is named.
func handshake(t *testing.T, site *certstest.Site, from, address, certificate string) *tls.Conn {
	authorities, err := certs.ReadCAs(site.CA)
	testenv.Must(t, err)
	config := &tls.Config{RootCAs: authorities, NextProtos: []string{"h2"}}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, certificate)
		testenv.Must(t, err)
		config.Certificates = []tls.Certificate{pair}
	}
	conn, err := tls.DialWithDialer(&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}, "tcp", address, config)
	testenv.Must(t, err)
	return conn
}

// credential is a MUNGE credential that goes with every call.
type credential string

func (credential) RequireTransportSecurity() bool { return false }

func (c credential) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{munge.Header: string(c)}, nil
}

func credentialFor(t *testing.T, conn *tls.Conn, socket string, uid uint32) grpc.DialOption {
	var text string
	asUser(t, uid, func() (err error) {
		text, err = munge.Daemon{Socket: socket}.Prove(t.Context(), conn.ConnectionState())
		return err
	})
	return grpc.WithPerRPCCredentials(credential(text))
}

// The addresses of the two nodes that lookUp knows.
const thisNodeAddress, otherNodeAddress = "127.0.0.11", "127.0.0.12"

// thisNode has this host's name, which is the node that an agent on the socket may speak for.
func thisNode() string {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return name
}

func lookUp(_ context.Context, host string) ([]netip.Addr, error) {
	switch host {
	case thisNode():
		return []netip.Addr{netip.MustParseAddr(thisNodeAddress)}, nil
	case "other":
		return []netip.Addr{netip.MustParseAddr(otherNodeAddress)}, nil
	}
	return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: host != "unlucky"}
}
