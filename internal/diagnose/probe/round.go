package probe

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

//go:embed round.sh
var roundScript string

const (
	// underDeadline runs its arguments under timeout, whose process group holds all that they start.
	// It fails only if there is no timeout, since one rank's failure would end the round on all hosts.
	underDeadline = `export launched=$$ launcher=$PPID; trap exit INT; timeout -k 3 "$@" & wait $!; [ $? != 127 ]`
	// commonOptions has perftest allow any CPU clock, count each message as it arrives, and give up on a silent peer after 8 x 1 s.
	commonOptions = "-F -Q 1 -u 18"
	// firstTCPPort is where a host's receivers start to listen. It is clear of perftest's own default.
	firstTCPPort = 18600
	// longestCommand is what Open MPI can hand on, less room for its own words.
	longestCommand = 120 << 10
)

// round is flows that run at the same time.
type round struct {
	flows []flow
	// options go to both ends of each flow.
	options string
	// counted is how many seconds the options have perftest count messages for, or 0 for a fixed number of them.
	counted float64
	// cpus is nil, or gives the CPUs for one end of a flow. An empty set leaves it unbound.
	cpus func(f flow, end int) cpuset.Set
}

// outcome is what became of a flow.
type outcome struct {
	// arrived is set when messages did. Their speed may still be unknown.
	arrived bool
	speed   topology.Speed
	// apart is set when both ends worked, and the packets found no way.
	apart bool
	// broken holds why an end could not use its own port.
	broken [2]string
	// failure is any other, which says nothing of the ports.
	failure string
}

// arguments returns those of round.sh, and the position of each flow's ends in their hosts' roles.
// Hosts that do the same share a role, which keeps the command short for thousands of them.
func (r round) arguments(hosts []*host) (args []string, positions map[flow][2]int) {
	ends, peers, listening := make([][]string, len(hosts)), make([][]string, len(hosts)), make([]int, len(hosts))
	positions = map[flow][2]int{}
	for _, f := range r.flows {
		from, to := f[sender].host.rank, f[receiver].host.rank
		name := hosts[to].Name
		if from == to {
			name = "127.0.0.1"
		}
		if !slices.Contains(peers[from], name) {
			peers[from] = append(peers[from], name)
		}
		var at [2]int
		for end, peer := range [2]int{sender: slices.Index(peers[from], name) + 2, receiver: 0} {
			var cpus cpuset.Set
			if r.cpus != nil {
				cpus = r.cpus(f, end)
			}
			rank := f[end].host.rank
			at[end] = len(ends[rank])
			ends[rank] = append(ends[rank], fmt.Sprintf("%s/%d/%s/%d/%d", f[end].Device, f[end].Number, cpus, firstTCPPort+listening[to], peer))
		}
		positions[f] = at
		listening[to]++
	}
	args = []string{commonOptions + " " + r.options}
	var roles []string
	for rank := range hosts {
		// Some launchers drop an empty argument.
		role := cmp.Or(strings.Join(ends[rank], " "), "none")
		if !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
		position := strconv.Itoa(2 + len(hosts) + slices.Index(roles, role))
		args = append(args, strings.Join(append([]string{position}, peers[rank]...), " "))
	}
	return append(args, roles...), positions
}

// launch runs a round on the hosts.
func (p *prober) launch(ctx context.Context, r round) (map[flow]outcome, error) {
	args, positions := r.arguments(p.hosts)
	seconds := strconv.FormatFloat(math.Ceil(p.Deadline.Seconds()), 'f', 0, 64)
	command := slices.Concat(p.Start, []string{"sh", "-c", underDeadline, "railyard-probe", seconds}, hostscript.Command("railyard-probe", roundScript, args...))
	if len(strings.Join(command, " ")) > longestCommand {
		return nil, fault.TooLarge.Errorf("a round on %d hosts passes the 128 KiB that a launcher hands on; probe them in parts", len(p.hosts))
	}
	records, err := p.onAllHosts(ctx, command)
	if err != nil {
		return nil, err
	}
	for program, pkg := range map[string]string{"ib_write_bw": "perftest", "taskset": "util-linux"} {
		lacking := p.hostsWhere(func(h *host) bool {
			return slices.ContainsFunc(records[h.rank], func(words []string) bool { return slices.Equal(words, []string{"lacks", program}) })
		})
		if lacking != nil {
			return nil, fault.NotFound.Errorf("there is no %s on %s; install it with 'apt install %s' or 'dnf install %[3]s'", program, report.Hosts(lacking), pkg)
		}
	}
	outcomes := map[flow]outcome{}
	for f, at := range positions {
		outcomes[f] = outcomeOf(r.counted, saidBy(records[f[sender].host.rank], at[sender]), saidBy(records[f[receiver].host.rank], at[receiver]))
	}
	return outcomes, nil
}

// onAllHosts tries twice, as launchers sometimes fail on short jobs. It forgives one that fails after all hosts have answered.
func (p *prober) onAllHosts(ctx context.Context, command []string) (records hostscript.Records, err error) {
	var silent []string
	for range 2 {
		toStart := 30*time.Second + time.Duration(len(p.hosts))*50*time.Millisecond
		bounded, cancel := context.WithTimeout(ctx, toStart+p.Deadline)
		records, err = hostscript.Run(bounded, command)
		cancel()
		if errors.Is(err, hostscript.ErrInterrupted) {
			return nil, hostscript.ErrInterrupted
		}
		if silent = p.hostsWhere(func(h *host) bool { _, answered := records[h.rank]; return !answered }); silent == nil {
			return records, nil
		}
	}
	return nil, errors.Join(fault.Unavailable.Errorf("%s did not answer through the launcher; check that it can start a program there, or leave such hosts out", report.Hosts(silent)), err)
}

func (r *Result) hostsWhere(matches func(*host) bool) (names []string) {
	for _, h := range r.hosts {
		if matches(h) {
			names = append(names, h.Name)
		}
	}
	return names
}

// saidBy returns what the ib_write_bw at a position of a host's role printed.
func saidBy(records [][]string, position int) string {
	for _, words := range records {
		if len(words) >= 2 && words[0] == "flow" && words[1] == strconv.Itoa(position) {
			return strings.Join(words[2:], " ")
		}
	}
	return ""
}

// figures matches perftest's row, if it counts any message: bytes, messages, peak and mean MiB/s, and message rate.
var figures = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^| )(\d{1,9}) ([1-9]\d{0,15}) \S+ (\d{1,9}\.\d+) \d+\.\d+`)
})

// outcomeOf reads what a flow's ends printed, as perftest exits with 1 whatever went wrong.
func outcomeOf(counted float64, said ...string) (o outcome) {
	if row := figures().FindStringSubmatch(said[sender]); row != nil {
		number := func(column int) float64 { n, _ := strconv.ParseFloat(row[column], 64); return n }
		bytesPerSecond := number(3) * (1 << 20)
		if counted > 0 {
			// perftest's own mean is 0 when a busy CPU spoils the calibration of its clock.
			bytesPerSecond = number(1) * number(2) / counted
		}
		return outcome{arrived: true, speed: topology.Speed(bytesPerSecond * 8 / 1e9)}
	}
	says := func(end int, phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said[end], phrase) })
	}
	for end := range said {
		if says(end, "Unable to find the Infiniband/RoCE device", " state is ", "Unable to query port") {
			o.broken[end] = said[end]
		}
		// RoCE finds no route as it connects. InfiniBand sends, and runs out of retries, which is status 12.
		o.apart = o.apart || says(end, "Unable to Connect the HCA's through the link", "Failed status 12", "Incompatibility issue with GID types")
	}
	if o != (outcome{}) {
		return o
	}
	// A sender that found nobody listening has less to tell than its receiver.
	if says(sender, "Couldn't connect to") {
		return outcome{failure: cmp.Or(said[receiver], fmt.Sprintf("no TCP connection; check the host's name, and that ports from %d on are open", firstTCPPort))}
	}
	return outcome{failure: cmp.Or(said[sender], said[receiver], "no result before the deadline")}
}
