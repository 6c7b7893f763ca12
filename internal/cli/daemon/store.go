package daemon

import (
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// storeFlags say where a store is.
type storeFlags struct {
	data string
	etcd etcdstore.Config
	set  *pflag.FlagSet
}

func (f *storeFlags) add(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringVar(&f.data, "data", "/var/lib/railyard", "the store is in this `DIR`")
	flags.StringVar(&f.etcd.URL, "store", "", "the store is in etcd, at this `URL`: etcd://HOST:PORT[,HOST:PORT...][/NAME]")
	flags.StringVar(&f.etcd.CA, "etcd-ca", "", "call etcd over TLS, and trust it by the CA in this `FILE`")
	flags.StringVar(&f.etcd.Cert, "etcd-cert", "", "show etcd the client certificate in this `FILE`")
	flags.StringVar(&f.etcd.Key, "etcd-key", "", "the `FILE` of that certificate's key")
	flags.BoolVar(&f.etcd.Plaintext, "etcd-plaintext", false, "call etcd on other hosts without TLS")
}

func (f *storeFlags) inEtcd() bool { return f.set.Changed("store") }

func (f *storeFlags) String() string {
	if f.inEtcd() {
		return f.etcd.URL
	}
	return f.data
}

func (f *storeFlags) check() error {
	switch {
	case f.inEtcd() && f.set.Changed("data"):
		return fault.Invalid.Errorf("--data and --store each name a store; give one")
	case f.inEtcd():
		return f.etcd.Check()
	case f.etcd != etcdstore.Config{}:
		return fault.Invalid.Errorf("the --etcd flags are for a store in etcd; name it with --store etcd://HOST:PORT")
	case f.data == "":
		return fault.Invalid.Errorf("--data is empty; name a directory, or leave the flag out")
	}
	return nil
}
