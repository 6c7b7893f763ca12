package daemon

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/internal/registry"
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

// retentionFlags say how much of the past a store keeps.
type retentionFlags struct {
	age               time.Duration
	userMiB, totalMiB uint32
}

func (f *retentionFlags) add(flags *pflag.FlagSet) {
	flags.DurationVar(&f.age, "retention", registry.DefaultRetention, "keep a plan for this `TIME`, and a Slurm job for as long after its end")
	flags.Uint32Var(&f.userMiB, "user-quota", 64, "keep this many `MiB` of each user's plans, and as many of their ended jobs")
	flags.Uint32Var(&f.totalMiB, "total-quota", 256, "keep this many `MiB` of plans in all, and as many of ended jobs")
}

func (f *retentionFlags) check() error {
	switch {
	case f.age <= 0:
		return fault.Invalid.Errorf("--retention is %v; give a time above 0, such as 720h", f.age)
	case f.userMiB == 0 || f.totalMiB == 0:
		return fault.Invalid.Errorf("a quota of 0 would keep no plan; give --user-quota and --total-quota at least 1 MiB")
	}
	return nil
}
