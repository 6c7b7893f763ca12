package wire

import (
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// DefaultAddress is where railyardd listens and an agent calls unless told otherwise.
const DefaultAddress = "unix:///run/railyard/railyard.sock"

// Address is where a server listens, in the terms of package net.
type Address struct {
	// Network is "unix" or "tcp".
	Network string
	// Target is a path, which may be relative, or HOST:PORT.
	Target string
}

// IsTCP reports whether the address is reached over the network, and so through TLS.
func (a Address) IsTCP() bool { return a.Network == "tcp" }

func (a Address) String() string {
	if a.IsTCP() {
		return a.Target
	}
	return "unix://" + a.Target
}

// ParseAddress reads unix://PATH or HOST:PORT.
func ParseAddress(text string) (Address, error) {
	const longest = len(syscall.RawSockaddrUnix{}.Path) - 1
	if path, isUnix := strings.CutPrefix(text, "unix://"); isUnix && path != "" {
		if len(path) > longest {
			return Address{}, fault.Invalid.Errorf("the path in %s is longer than the %d bytes that a socket allows; choose a shorter one", text, longest)
		}
		return Address{"unix", path}, nil
	}
	host, port, _ := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/ ") {
		return Address{}, fault.Invalid.Errorf("%.200q is not a server's address; write unix://PATH or HOST:PORT, such as %s or head:7443", text, DefaultAddress)
	}
	return Address{"tcp", text}, nil
}

// ParseAddresses reads one address, or several with commas between them.
func ParseAddresses(list string) ([]Address, error) {
	var addresses []Address
	for text := range strings.SplitSeq(list, ",") {
		address, err := ParseAddress(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
