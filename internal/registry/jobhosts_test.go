package registry_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// threeRailCluster registers n0 to n2, and returns a job on them. change may alter each host.
func threeRailCluster(t *testing.T, rules string, change func(host int, machine *topology.Machine)) (*registry.Registry, placement.Job) {
	t.Helper()
	parsed, err := site.Parse("site.toml", []byte(rules))
	testenv.Must(t, err)
	reg := &registry.Registry{Store: &registry.Memory{}, Site: parsed}
	var job placement.Job
	for host := range 3 {
		machine := &topology.Machine{Node: machines.New(1, 1, 6)}
		for rail := range 3 {
			port := machines.AddCard(machine.Node, 0, 1, machines.Gen4x16).Ports[0]
			machine.Addresses = append(machine.Addresses, topology.Address{Port: port.Name(), LID: uint32(10*host + rail + 1), GUID: fmt.Sprintf("0000:0000:%04x:%04x", host, rail)})
		}
		change(host, machine)
		_, err := reg.Register(t.Context(), fmt.Sprint("n", host), machine, time.Now())
		testenv.Must(t, err)
		job.Hosts = append(job.Hosts, mapping.Host{Name: fmt.Sprint("n", host)})
	}
	return reg, job
}

func TestHostsThatDifferOnlyInLabelsAreSolvedOnce(t *testing.T) {
	var rules string
	for host := range 3 {
		rules += fmt.Sprintf("[[rule]]\nhosts = 'n%d'\nports = 'mlx5_2'\nexclude = true\nreason = 'ticket %[1]d'\n", host)
	}
	reg, job := threeRailCluster(t, rules, func(int, *topology.Machine) {})
	for _, host := range job.Hosts {
		testenv.Must(t, reg.Drain(t.Context(), host.Name, "mlx5_1", "cable of "+host.Name))
	}
	plan, err := reg.Plan(t.Context(), job)
	testenv.Must(t, err)
	if len(plan.Layouts) != 1 {
		t.Errorf("the plan has %d layouts", len(plan.Layouts))
	}
	for host := range 3 {
		e, err := reg.Explain(t.Context(), plan.ID, 6*host, "")
		testenv.Must(t, err)
		if !strings.Contains(e.Ports[1].Detail, fmt.Sprint("cable of n", host)) || !strings.Contains(e.Ports[2].Detail, fmt.Sprint("ticket ", host)) {
			t.Errorf("n%d is explained with another's reasons: %+v", host, e.Ports[1:])
		}
	}
}

func TestALIDThatStandsTwiceReachesThePlan(t *testing.T) {
	reg, job := threeRailCluster(t, "", func(host int, machine *topology.Machine) {
		if host == 2 {
			machine.Addresses[1].LID = 1
		}
	})
	plan, err := reg.Plan(t.Context(), job)
	testenv.Must(t, err)
	if loads := plan.Layouts[0].Loads(); loads[0] > 0 && loads[1] > 0 {
		t.Errorf("the loads %v put ranks on both planes", loads)
	}

	reg, job = threeRailCluster(t, "", func(_ int, machine *topology.Machine) {
		for rail := range machine.Addresses {
			machine.Addresses[rail].LID = uint32(rail + 1)
		}
	})
	if _, err = reg.Plan(t.Context(), job); !errors.Is(err, fault.Unsatisfiable) || !strings.Contains(err.Error(), "same LID") {
		t.Errorf("hosts on three fabrics gave %v", err)
	}
}

func TestReachNamesAPortThatItsFabricsNameWouldHide(t *testing.T) {
	reg, _ := threeRailCluster(t, "[[rule]]\nfabric = 'compute'", func(host int, machine *topology.Machine) {
		if host == 1 {
			machine.Node.Cards[2].Ports[0].Fabric.SubnetPrefix = "fe80:0000:0000:0009"
		}
	})
	reach, err := reg.Reach(t.Context(), "n[0-2]")
	testenv.Must(t, err)
	if len(reach.Miscabled) != 1 || !slices.Equal(reach.Miscabled["n1"], []string{"mlx5_2:1"}) {
		t.Errorf("got %+v; want mlx5_2:1 of n1", reach)
	}
}
