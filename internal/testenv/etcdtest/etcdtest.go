//go:build linux

// Package etcdtest runs a real etcd for a test.
package etcdtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// Options configures Start. The zero value gives one member without TLS.
type Options struct {
	Members int
	// Host is the members' address. By default it is a loopback address of the cluster's own, where nothing else takes a port.
	Host string
	// Flags are added to each member's.
	Flags []string
	// TLS is for the cluster's own Client. With it the members serve HTTPS, and need their files in Flags.
	TLS *tls.Config
}

// Cluster ends with its test.
type Cluster struct {
	Members []*Member
	Client  *etcd.Client
	t       testing.TB
	stores  atomic.Int64
}

// Member is one etcd process.
type Member struct {
	// Address is where clients call it.
	Address string
	t       testing.TB
	words   []string
	log     string
	cmd     *exec.Cmd
}

// LoopbackHost returns an address that no other test is likely to listen on or call from.
func LoopbackHost() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
}

// Start returns once the cluster has a leader.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	program, dir, c := testenv.Program(t, "etcd", "etcd-server"), t.TempDir(), &Cluster{t: t}
	if options.Host == "" {
		options.Host = LoopbackHost()
	}
	scheme, count := "http://", max(1, options.Members)
	if options.TLS != nil {
		scheme = "https://"
	}
	addresses := FreeAddresses(t, options.Host, 2*count)
	var peers []string
	for i, address := range addresses[count:] {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, address))
	}
	for i, address := range addresses[:count] {
		name, peer, _ := strings.Cut(peers[i], "=")
		m := &Member{Address: address, t: t, log: filepath.Join(dir, name+".log"), words: append([]string{
			program, "--name", name, "--data-dir", filepath.Join(dir, name), "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", scheme + address, "--advertise-client-urls", scheme + address,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		}, options.Flags...)}
		m.Start()
		t.Cleanup(m.Kill)
		c.Members = append(c.Members, m)
	}
	var err error
	c.Client, err = etcd.New(etcd.Config{Endpoints: addresses[:count], TLS: options.TLS, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, MaxDelay: 50 * time.Millisecond}, MinConnectTimeout: time.Minute}),
	}})
	testenv.Must(t, err)
	t.Cleanup(func() { c.Client.Close() })
	c.Leader()
	return c
}

// FreeAddresses returns different ports of a host, as HOST:PORT.
func FreeAddresses(t testing.TB, host string, count int) (addresses []string) {
	for range count {
		listener, err := net.Listen("tcp", host+":0")
		testenv.Must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// NewURL returns the address of a store that does not exist yet.
func (c *Cluster) NewURL() string {
	return fmt.Sprintf("etcd://%s/store%d", strings.Join(c.Client.Endpoints(), ","), c.stores.Add(1))
}

// Prefix returns the start of the keys of the store at a URL from NewURL.
func Prefix(url string) string { return url[strings.LastIndexByte(url, '/'):] + "/" }

// Leader waits for there to be one.
func (c *Cluster) Leader() *Member {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if i := slices.IndexFunc(c.Members, c.leads); i >= 0 {
			return c.Members[i]
		}
	}
	log, _ := os.ReadFile(c.Members[0].log)
	c.t.Fatalf("etcd has no leader:\n%s", log)
	return nil
}

func (c *Cluster) leads(m *Member) bool {
	if m.cmd.ProcessState != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	status, err := c.Client.Status(ctx, m.Address)
	return err == nil && status.Leader == status.Header.MemberId
}

// Start starts a member again after Kill.
func (m *Member) Start() {
	log, err := os.Create(m.log)
	testenv.Must(m.t, err)
	defer log.Close()
	m.cmd = exec.Command(m.words[0], m.words[1:]...)
	m.cmd.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	m.cmd.Stderr, m.cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Must(m.t, m.cmd.Start())
}

// Kill ends a member as a power cut would.
func (m *Member) Kill() {
	_ = m.cmd.Process.Kill() // It may have ended.
	_ = m.cmd.Wait()
}

// Freeze stops a member with its connections open, as when its host hangs.
func (m *Member) Freeze() {
	testenv.Must(m.t, m.cmd.Process.Signal(syscall.SIGSTOP))
}
