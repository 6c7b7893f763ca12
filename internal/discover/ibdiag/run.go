package ibdiag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// onFabric returns the ports that can ask an InfiniBand fabric.
func onFabric(node *topology.Node) []topology.PortRef {
	return lists.Where(node.Ports(), func(port topology.PortRef) bool {
		return port.Fabric.Network == topology.InfiniBand && port.State == topology.Active && port.Unfit == ""
	})
}

// run runs one of infiniband-diags' programs through a port. It returns as soon as ctx ends, whatever the program does.
func run(ctx context.Context, port topology.PortRef, name string, args ...string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		// Slurm's hooks, and most users, have no sbin on their PATH.
		if path, err = exec.LookPath("/usr/sbin/" + name); err != nil {
			return "", fmt.Errorf("there is no %s; install infiniband-diags", name)
		}
	}
	args = append([]string{"-C", port.Device, "-P", strconv.Itoa(port.Number)}, args...)
	var output program.Output
	// A program that hangs in the driver cannot be killed, so Run may never return.
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = program.Run(ctx, "", path, args...)
		done <- err
	}()
	select {
	case <-ctx.Done():
	case err = <-done:
	}
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time", name)
	case err == nil:
		return output.Stdout, nil
	case os.Geteuid() != 0:
		return "", fmt.Errorf("%s failed, as it needs root", name)
	}
	said := strings.Split(strings.TrimSpace(output.Stderr+output.Stdout), "\n")
	return "", fmt.Errorf("%s failed with %.120q; it needs the module ib_umad, and a management key or a virtual function can block it", name, cmp.Or(said[len(said)-1], err.Error()))
}

// Discover runs ibnetdiscover once on each fabric of a host. With an error it may still return some dumps.
func Discover(ctx context.Context, machine *topology.Machine) (dumps []Dump, err error) {
	host, ports := topology.Host{Addresses: machine.Addresses}, onFabric(machine.Node)
	if len(ports) == 0 {
		return nil, fault.NotFound.Errorf("this host has no active InfiniBand port; give a file that 'ibnetdiscover' wrote, or --server")
	}
	var failures []error
	for _, port := range ports {
		guid := ParseGUID(host.AddressOf(port).GUID)
		if slices.ContainsFunc(dumps, func(dump Dump) bool {
			return slices.ContainsFunc(dump.Cables, func(c Cable) bool { return c.Ends[0].GUID == guid })
		}) {
			continue
		}
		text, err := run(ctx, port, "ibnetdiscover")
		var cables []Cable
		if err == nil {
			cables, err = Parse([]byte(text))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", port.Name(), err))
		} else {
			dumps = append(dumps, Dump{port.Name(), cables})
		}
	}
	if len(dumps) == 0 {
		return nil, failures[0]
	}
	return dumps, errors.Join(failures...)
}
