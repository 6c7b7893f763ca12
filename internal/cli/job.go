package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// jobFlags describe a job: its hosts, its mapping and the options of its ports.
type jobFlags struct {
	optionFlags
	hosts         []string
	hostfile      string
	spec          mapping.Spec
	oversubscribe bool
	rankfile      string
	// npernode is Open MPI's count of ranks on each host, and ppn is hydra's.
	npernode, ppn int
}

// optionFlags steer the choice of ports, for ranks however they were placed.
type optionFlags struct{ options placement.Options }

func (j *jobFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetNormalizeFunc(mpirunSynonyms)
	flags.StringArrayVarP(&j.hosts, "hosts", "H", nil, "the `HOSTS`, with optional slots, such as n[1-4],m7:16 (default this host)")
	flags.Var(parsed(&j.hostfile, "FILE", notEmpty), "hostfile", "read the hosts from this file")
	flags.VarP(parsed(&j.spec.Ranks, "N", parseRanks), "np", "n", "number of ranks (default as many as the mapping holds)")
	flags.VarP(parsed(&j.npernode, "N", atLeast(1)), "npernode", "N", "ranks on each host, bound as by Open MPI")
	flags.Var(parsed(&j.ppn, "N", atLeast(1)), "ppn", "ranks on each host, unbound unless a mapping or binding is given, as under hydra")
	flags.Var(parsed(&j.spec.MapBy, "OBJECT", j.parseMapBy), "map-by",
		"as for mpirun: slot, node, socket, numa, l3cache, core, hwthread, ppr:N:OBJECT, with :PE=n; also rail, gpu and rankfile:file=FILE")
	flags.Var(parsed(&j.spec.BindTo, "OBJECT", mapping.ParseBindTo), "bind-to", "as for mpirun: socket, numa, l3cache, core, hwthread or none")
	flags.Var(parsed(&j.rankfile, "FILE", notEmpty), "from-rankfile", "place the ranks as this Open MPI rankfile says")
	flags.BoolVar(&j.oversubscribe, "oversubscribe", false, "allow more ranks than slots")
	flags.Var(parsed(&j.spec.CPUSet, "CPUS", parseCPUSet), "cpu-set", "use only these CPUs on each host, such as 0-11,24-35")
	cmdline.EitherOr(cmd, "hosts", "hostfile")
	cmdline.EitherOr(cmd, "map-by", "from-rankfile")
	cmdline.EitherOr(cmd, "npernode", "ppn")
	j.optionFlags.add(cmd)
}

func (o *optionFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	cmdline.AddChoice(cmd, &o.options.Policy, "policy", "POLICY", "which ports a rank may use", placement.Auto, placement.Local, placement.Nearest)
	flags.Var(parsed(&o.options.PortsPerRank, "N", rank.ParsePortsPerRank), "ports-per-rank", "ports for each rank, or auto (default auto)")
	flags.Var(parsed(&o.options.RemoteFactor, "F", placement.ParseRemoteFactor), "remote-factor",
		"speed of a byte that crosses sockets, against a local one (default the site file's, or unknown)")
	flags.Var(parsed(&o.options.GPUsPerRank, "N", atLeast(0)), "gpus-per-rank", "give each rank N GPUs, and the CPUs and ports beside them")
	flags.Var(portList(&o.options.Include), "include", "use only these devices or ports, such as mlx5_0,mlx5_1:2")
	flags.Var(portList(&o.options.Exclude), "exclude", "never use these devices or ports")
}

// portList is a flag of names between commas or blanks. Repeating the flag adds to them.
func portList(names *[]string) pflag.Value {
	return parsed(names, "PORTS", func(text string) ([]string, error) {
		more := strings.Fields(strings.ReplaceAll(text, ",", " "))
		if len(more) == 0 {
			return nil, errors.New("name a device or port, such as mlx5_0 or mlx5_0:1")
		}
		return append(*names, more...), nil
	})
}

func mpirunSynonyms(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "host":
		return "hosts"
	case "machinefile":
		return "hostfile"
	}
	return pflag.NormalizedName(name)
}

// jobFlagsGiven returns the flags of a job that are on the command line.
func jobFlagsGiven(cmd *cobra.Command) []string {
	model := &cobra.Command{}
	new(jobFlags).add(model)
	var given []string
	model.Flags().VisitAll(func(flag *pflag.Flag) {
		if cmd.Flags().Changed(flag.Name) {
			given = append(given, "--"+flag.Name)
		}
	})
	return given
}

func parseRanks(text string) (int, error) {
	if n, _ := strconv.ParseUint(text, 10, 64); n > mapping.MaxRanks {
		return 0, fmt.Errorf("that is past the limit of %d ranks in one job; ask for fewer", mapping.MaxRanks)
	}
	n, err := atLeast(1)(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or leave the flag out to fill the hosts", err)
	}
	return n, nil
}

func (j *jobFlags) parseMapBy(text string) (mapping.MapBy, error) {
	object, modifier, _ := strings.Cut(text, ":")
	if !strings.EqualFold(object, "rankfile") {
		return mapping.ParseMapBy(text)
	}
	key, path, _ := strings.Cut(modifier, "=")
	if !strings.EqualFold(key, "file") || path == "" {
		return mapping.MapBy{}, errors.New("name the file, as in rankfile:file=FILE")
	}
	j.rankfile = path
	return mapping.MapBy{}, nil
}

func parseCPUSet(text string) (cpuset.Set, error) {
	cpus, err := cpuset.Parse(text)
	if err == nil && cpus.IsEmpty() {
		err = errors.New("name at least one CPU")
	}
	return cpus, err
}

// limitSlots applies --ppn, and --npernode beside a mapping of another kind, once the hosts are known.
func (j *jobFlags) limitSlots(job placement.Job) {
	slots := j.ppn
	if j.spec.MapBy.Object != mapping.Default || job.UsesGPUs() {
		slots = max(slots, j.npernode)
	}
	for i := range job.Hosts {
		job.Hosts[i].Slots = cmp.Or(slots, job.Hosts[i].Slots)
	}
}

// read returns the job that the flags describe. Its Hosts are empty when the flags name none.
func (j *jobFlags) read() (job placement.Job, err error) {
	job = placement.Job{Mapping: j.spec, Options: j.options}
	job.Mapping.MapBy.Oversubscribe = job.Mapping.MapBy.Oversubscribe || j.oversubscribe
	switch by := &job.Mapping.MapBy; {
	case by.Object != mapping.Default || job.UsesGPUs():
	case j.npernode > 0:
		by.Object, by.PerObject = mapping.Node, j.npernode
	case j.ppn > 0 && by.CoresPerRank == 0 && job.Mapping.BindTo.Object == mapping.Default:
		job.Mapping.BindTo.Object = mapping.None
	}
	switch {
	case slices.Contains(j.hosts, ""):
		err = fault.Invalid.Errorf("--hosts is empty; name the hosts, such as n[1-4]")
	case len(j.hosts) > 0:
		job.Hosts, err = mapping.ParseHosts(strings.Join(j.hosts, ","))
	case j.hostfile != "":
		job.Hosts, err = parseFile(j.hostfile, mapping.ParseHostfile)
	}
	if err != nil || j.rankfile == "" {
		return job, err
	}
	job.Mapping.Rankfile, err = parseFile(j.rankfile, mapping.ParseRankfile)
	if err == nil && len(job.Hosts) == 0 {
		job.Hosts, err = mapping.RankfileHosts(job.Mapping.Rankfile)
	}
	return job, err
}
