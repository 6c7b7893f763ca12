//go:build linux

package etcdstore

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func TestSettings(t *testing.T) {
	for config, want := range map[Config]string{
		{URL: "etcd://localhost:2379"}:                        "/railyard/",
		{URL: "etcd://127.0.0.1:1,[::1]:2/site/"}:             "/site/",
		{URL: "etcd://a.invalid:2379/", CA: "ca"}:             "/railyard/",
		{URL: "etcd://a.invalid:2379", Plaintext: true}:       "/railyard/",
		{URL: "etcd://localhost:1,a.invalid:2379"}:            "--etcd-plaintext",
		{URL: "etcd://localhost:1", Cert: "cert"}:             "--etcd-key",
		{URL: "etcd://localhost:1", CA: "x", Plaintext: true}: "contradicts",
		{URL: "etcd://me:secret@localhost:1"}:                 "client certificate",
		{URL: "etcd://localhost"}:                             "HOST:PORT",
		{URL: "etcd://localhost:1,"}:                          "HOST:PORT",
		{URL: "etcd://localhost:1/a/b"}:                       "HOST:PORT",
		{URL: "http://localhost:1"}:                           "HOST:PORT",
	} {
		if _, prefix, err := config.parse(); prefix != want && (!errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%+v: got %q and %v, want %s", config, prefix, err, want)
		}
	}
}

func TestBadStoresAreRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	members := etcdtest.Start(t, etcdtest.Options{})
	for name, c := range map[string]struct{ key, value, want string }{
		"newer":       {formatKey, "99", "has format 99"},
		"no version":  {formatKey, "", "no format version"},
		"cut off":     {formatKey, restoring + "x", "'railyardd restore' again"},
		"overwritten": {keyOf(store.Hosts, "n1"), "=something else", `hosts/n1": wrong checksum`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, members)
			p.bump(p.a, "n1")
			damage := etcd.OpPut(p.a.keys.prefix+c.key, c.value)
			if c.value == "" {
				damage = etcd.OpDelete(p.a.keys.prefix + c.key)
			}
			_, err := members.Client.Do(t.Context(), damage)
			testenv.Must(t, err)
			_, before := p.count("")

			if _, err := Open(t.Context(), Config{URL: p.url}, slog.Default()); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), p.url) {
				t.Errorf("got %v", err)
			}
			if c.key == formatKey && p.a.PutLeases(t.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Held}}) == nil {
				t.Error("a server that was running went on writing")
			}
			if _, after := p.count(""); after != before {
				t.Error("the store was changed")
			}
		})
	}
}

func TestAFullEtcdIsNamedAndStillRead(t *testing.T) {
	t.Parallel()
	p := newPair(t, etcdtest.Start(t, etcdtest.Options{Flags: []string{"--quota-backend-bytes", "1000000"}}))
	p.bump(p.a, "n1")
	var err error
	p.await("etcd to fill", func() bool {
		err = p.a.PutLeases(t.Context(), []cluster.Lease{{Job: 1, Host: "n1", State: cluster.Held, Journal: make([]byte, 100_000)}})
		return err != nil
	})
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), p.url+" is full") {
		t.Errorf("got %v", err)
	}
	if p.get(open(t, p.url), "n1") == nil {
		t.Error("a new server lacks the host")
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	site := certstest.New(t)
	holder := site.Client(t, caller.Caller{Role: caller.Admin, Name: "railyardd"})
	pair, err := certs.ReadPair(holder, "")
	testenv.Must(t, err)
	roots, err := certs.ReadCAs(site.CA)
	testenv.Must(t, err)
	url := etcdtest.Start(t, etcdtest.Options{
		Host:  "127.0.0.1",
		Flags: []string{"--cert-file", site.Server, "--key-file", site.Server, "--trusted-ca-file", site.CA, "--client-cert-auth"},
		TLS:   &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{*pair}},
	}).NewURL()

	s, err := Open(t.Context(), Config{URL: url, CA: site.CA, Cert: holder, Key: holder}, slog.Default())
	testenv.Must(t, err)
	testenv.Must(t, s.Close())

	keys, err := Config{URL: url, CA: certstest.New(t).CA, Cert: holder, Key: holder}.connect()
	testenv.Must(t, err)
	defer keys.client.Close()
	keys.patience = 4 * time.Second
	if err := keys.create(t.Context()); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("an etcd that another CA vouches for gave %v", err)
	}
}

func TestAnOutageIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	p := newPair(t, etcdtest.Start(t, etcdtest.Options{}))
	p.bump(p.a, "n1")
	p.cluster.Members[0].Kill()

	impatient, err := Config{URL: p.url}.connect()
	testenv.Must(t, err)
	defer impatient.client.Close()
	impatient.patience = time.Millisecond
	if err := impatient.create(t.Context()); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), p.url+" does not answer") {
		t.Errorf("got %v", err)
	}

	p.cluster.Members[0].Start()
	p.bump(p.a, "n1")
	if got := p.get(p.b, "n1").Addresses[0].LID; got != 2 {
		t.Errorf("the other server counts %d changes of 2", got)
	}
}
