package mapping

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ParseRankfile reads an Open MPI rankfile, whose lines are like
// "rank 0=n1 slot=1:0-2". The pins come back in order of rank.
func ParseRankfile(data []byte) ([]Pin, error) {
	var pins []Pin
	var seen bitset.BitSet
	err := eachLine(data, func(line string) error {
		pin, err := parsePin(line)
		if err != nil {
			return err
		}
		if seen.Test(uint(pin.Rank)) {
			return errPinnedTwice(pin.Rank)
		}
		seen.Set(uint(pin.Rank))
		pins = append(pins, pin)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(pins) == 0 {
		return nil, fault.BadInput.Errorf("the rankfile places no rank; write a line such as \"rank 0=n1 slot=0\" for each")
	}
	slices.SortFunc(pins, func(a, b Pin) int { return cmp.Compare(a.Rank, b.Rank) })
	return pins, nil
}

func parsePin(line string) (Pin, error) {
	keyword, rest, _ := strings.Cut(line, " ")
	number, rest, _ := strings.Cut(rest, "=")
	host, rest, _ := strings.Cut(rest, " ")
	slotKeyword, slots, _ := strings.Cut(rest, "=")
	rank, err := strconv.ParseUint(number, 10, 63)
	if err != nil || !strings.EqualFold(keyword, "rank") || !strings.EqualFold(strings.TrimSuffix(slotKeyword, "s"), "slot") {
		return Pin{}, fault.BadInput.Errorf("cannot read %.60q; write it like \"rank 0=n1 slot=0-3\"", line)
	}
	if rank >= MaxRanks {
		return Pin{}, fault.TooLarge.Errorf("rank %d is past the limit of %d ranks in one job", rank, MaxRanks)
	}
	if _, relative := relativeHost(host); !relative {
		if err := topology.ValidateHostName(host); err != nil {
			return Pin{}, err
		}
	}
	if _, err := parseSlots(slots); err != nil {
		return Pin{}, err
	}
	return Pin{Rank: int(rank), Host: host, Slots: slots}, nil
}

// relativeHost reads +n2, which is the third of the job's hosts.
func relativeHost(name string) (position int, relative bool) {
	if !strings.HasPrefix(name, "+n") && !strings.HasPrefix(name, "+N") {
		return 0, false
	}
	n, err := strconv.ParseUint(name[len("+n"):], 10, 31)
	return int(n), err == nil
}

// RankfileHosts returns the hosts that pins name, in order of first mention and
// each with a slot for every rank pinned to it. It serves a job that names no hosts itself.
func RankfileHosts(pins []Pin) ([]Host, error) {
	var r roster
	for _, pin := range pins {
		if _, relative := relativeHost(pin.Host); relative {
			return nil, fault.Invalid.Errorf("the rankfile puts rank %d on %s, a position among the job's hosts; name them with --hosts", pin.Rank, pin.Host)
		}
		if err := r.add([]string{pin.Host}, 1, 0); err != nil {
			return nil, err
		}
	}
	return r.list(), nil
}

// mapPins is Map for a job with a rankfile.
func mapPins(ctx context.Context, spec Spec, hosts []*jobHost) (*Result, error) {
	spec.Ranks = cmp.Or(spec.Ranks, len(spec.Rankfile))
	spec.BindTo.Object = spec.unit()
	pins, err := pinsByRank(spec)
	if err != nil {
		return nil, err
	}
	var position topology.HostIndex[int]
	for i, h := range hosts {
		position.Add(h.host.Name, i)
	}
	for rank, pin := range pins {
		i, found := relativeHost(pin.Host)
		if named := position.Find(pin.Host); len(named) == 1 {
			i, found = named[0], true
		}
		if !found || i >= len(hosts) {
			return nil, fault.NotFound.Errorf("the rankfile puts rank %d on %.60q, which is not among the job's hosts; add it to --hosts, or leave --hosts out",
				rank, pin.Host)
		}
		h := hosts[i]
		if h.ranks++; h.ranks > MaxRanksPerHost {
			return nil, tooManyRanksOn(h.host.Name, h.ranks)
		}
		h.numbers, h.pins = h.numbers.Append(rank), append(h.pins, pin.Slots)
	}
	if err := checkSlots(spec.MapBy, hosts); err != nil {
		return nil, err
	}
	return bindHosts(ctx, spec, occupied(hosts))
}

// pinsByRank returns the pin of each of the job's ranks. As in Open MPI, a
// rankfile may place more ranks than the job has.
func pinsByRank(spec Spec) ([]*Pin, error) {
	pins := make([]*Pin, min(spec.Ranks, len(spec.Rankfile)+1))
	for i := range spec.Rankfile {
		pin := &spec.Rankfile[i]
		if pin.Rank < 0 || pin.Rank >= len(pins) {
			continue
		}
		if pins[pin.Rank] != nil {
			return nil, errPinnedTwice(pin.Rank)
		}
		pins[pin.Rank] = pin
	}
	if missing := slices.Index(pins, nil); missing >= 0 {
		return nil, fault.BadInput.Errorf("the rankfile does not place rank %d; it needs a line for each of ranks 0 to %d", missing, spec.Ranks-1)
	}
	return pins, nil
}

func (h *jobHost) bindPins(ctx context.Context, threads bool) ([]Binding, error) {
	numbering := NewNumbering(h.view.node, h.view.visible)
	bindings := make([]Binding, h.ranks)
	for local, rank := range h.numbers.All() {
		cpus, err := numbering.CPUs(h.pins[local], threads)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("rank %d of the rankfile: %w", rank, err)
		}
		if !h.view.cpus.Intersects(cpus) {
			return nil, fault.Unsatisfiable.Errorf("the rankfile puts rank %d on CPUs %s, outside --cpu-set; widen that or leave it out", rank, cpus)
		}
		bindings[local] = Binding{CPUs: cpus.Intersect(h.view.cpus), Bound: true}
	}
	return bindings, nil
}

func errPinnedTwice(rank int) error {
	return fault.BadInput.Errorf("the rankfile places rank %d twice; keep one of its lines", rank)
}
