package topology

import (
	"net/netip"
	"slices"
	"strings"
)

// WithoutDomain returns a host's name as schedulers and launchers write it. An IP address stays whole.
func WithoutDomain(host string) string {
	name, _, dotted := strings.Cut(host, ".")
	if !dotted {
		return host
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	return name
}

// FoldHostName returns a name in the forms that names are compared in: N1.Example.org. gives n1.example.org and n1.
func FoldHostName(host string) (whole, short string) {
	whole = strings.ToLower(strings.TrimSuffix(host, "."))
	return whole, WithoutDomain(whole)
}

// SameHost reports whether two names may be one host's. Case does not count, and
// a domain counts only if both have one: n1 is N1 and n1.a.org, but n1.a.org is not n1.b.org.
func SameHost(a, b string) bool {
	wholeA, shortA := FoldHostName(a)
	wholeB, shortB := FoldHostName(b)
	return wholeA == wholeB || wholeA == shortB || shortA == wholeB
}

// HostIndex finds hosts by any of their names, by the rule of SameHost. The zero value is empty.
type HostIndex[Host comparable] struct {
	whole map[string][]Host
	// withDomain holds the hosts whose names have a domain, under the name without it.
	withDomain map[string][]Host
}

// Add gives a host a name. It may have several.
func (x *HostIndex[Host]) Add(name string, host Host) {
	if x.whole == nil {
		x.whole, x.withDomain = map[string][]Host{}, map[string][]Host{}
	}
	whole, short := FoldHostName(name)
	if slices.Contains(x.whole[whole], host) {
		return
	}
	if x.whole[whole] = append(x.whole[whole], host); short != whole {
		x.withDomain[short] = append(x.withDomain[short], host)
	}
}

// Remove undoes Add.
func (x *HostIndex[Host]) Remove(name string, host Host) {
	remove := func(from map[string][]Host, key string) {
		if left := slices.DeleteFunc(from[key], func(h Host) bool { return h == host }); len(left) > 0 {
			from[key] = left
		} else {
			delete(from, key)
		}
	}
	whole, short := FoldHostName(name)
	if remove(x.whole, whole); short != whole {
		remove(x.withDomain, short)
	}
}

// Find returns the hosts that a name may stand for, which must not be changed. There
// are several for n1 if the index has n1.a.org and n1.b.org, but no plain n1.
func (x *HostIndex[Host]) Find(name string) []Host {
	switch whole, short := FoldHostName(name); {
	case x.whole[whole] != nil:
		return x.whole[whole]
	case whole == short:
		return x.withDomain[short]
	case x.withDomain[short] == nil:
		// Once n1 is known to be n1.a.org, it is not n1.b.org too.
		return x.whole[short]
	}
	return nil
}
