package slurm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// A lease is a right to as many of the node's ports as the job's CPUs make up.
// Which ports is left to the first task of each step, since a prolog does not
// know which CPUs a job has. A false claim cannot take another job below its share.

// claim is what a job's latest step took on the node. All tasks of the step go by it.
type claim struct {
	Step string `json:"step"`
	// Left holds the ports that the step leaves to other jobs, or to nextJob.
	Left  map[string]registry.JobID `json:"left,omitempty"`
	Ports []string                  `json:"ports"`
}

// nextJob stands for whichever job gets the node's free CPUs.
const nextJob registry.JobID = 0

// parseClaim returns no claim for text that is none.
func parseClaim(data []byte) claim {
	var c claim
	if line, _, _ := bytes.Cut(data, []byte("\n")); json.Unmarshal(line, &c) != nil {
		return claim{}
	}
	return c
}

func (c claim) leaves(port string) bool {
	_, left := c.Left[port]
	return left
}

func (j jobDir) claim() claim { return parseClaim(j.tail(claimFile, registry.MaxClaimBytes)) }

// addClaim joins a claim with what other tasks of its step have added. It writes
// in place, as the folder is root's. A claim only helps others, so a failure is none of this job's.
func (j jobDir) addClaim(c claim) {
	file, err := os.OpenFile(j.path(claimFile), os.O_WRONLY, 0)
	if err != nil || !rank.Lock(file) {
		return
	}
	defer file.Close()
	if old := j.claim(); old.Step == c.Step {
		c.Ports = append(c.Ports, old.Ports...)
	}
	slices.Sort(c.Ports)
	c.Ports = slices.Compact(c.Ports)
	_ = json.NewEncoder(file).Encode(c)
}

// rival is another job with a lease on the node.
type rival struct {
	job   registry.JobID
	cpus  int
	ports []string
}

func (s Spool) rivals(of registry.JobID) []rival {
	jobs, _ := s.jobs(liveJobs) // those that cannot be seen cannot be avoided
	var rivals []rival
	for _, job := range jobs {
		// A job that has claimed ports since it was last found idle is at work again.
		if job.id == of || job.modified(idleFile).After(job.modified(claimFile)) {
			continue
		}
		if g, err := job.grant(); err == nil && g.CPUs > 0 {
			rivals = append(rivals, rival{job: job.id, cpus: g.CPUs, ports: job.claim().Ports})
		}
	}
	return rivals
}

// stepClaim returns the claim of a step, and makes it if this task is the first.
// Jobs that start together take turns, each until it calls done.
func (s Spool) stepClaim(job jobDir, step string, leave func([]rival) map[string]registry.JobID) (_ claim, done func()) {
	done = func() {}
	if c := job.claim(); c.Step == step {
		return c, done
	}
	if turn, err := os.Open(s.path(liveJobs)); err == nil && rank.Lock(turn) {
		done = func() { turn.Close() }
	}
	if c := job.claim(); c.Step == step {
		done()
		return c, func() {}
	}
	return claim{Step: step, Left: leave(s.rivals(job.id))}, done
}

// portsToLeave returns the ports that a job of that many CPUs, running on the
// given ones, leaves to its rivals or, if it has none, to the next job. It keeps its share of every plane, even if
// a job that came first has claimed them all: that job's next step will take the rest.
func portsToLeave(node *topology.Node, ports []topology.PortRef, on cpuset.Set, cpus int, rivals []rival) map[string]registry.JobID {
	total, holders := cpus, map[string][]registry.JobID{}
	for _, r := range rivals {
		total += r.cpus
		for _, name := range r.ports {
			holders[name] = append(holders[name], r.job)
		}
	}
	planes := map[string][]topology.PortRef{}
	for _, port := range ports {
		planes[port.Fabric.Name] = append(planes[port.Fabric.Name], port)
	}
	left := map[string]registry.JobID{}
	for _, plane := range planes {
		sortByWorth(node, plane, on, holders)
		if len(rivals) == 0 {
			for _, port := range plane[keptWhenAlone(node, len(plane), on, cpus):] {
				left[port.Name()] = nextJob
			}
			continue
		}
		if len(plane) <= len(rivals) && holders[plane[0].Name()] != nil {
			// With too few ports to go round and none idle, the load is most even when all jobs use all.
			continue
		}
		due := func(cpus int) int { return max(1, len(plane)*cpus/max(total, 1)) }
		spare, waiting := len(plane), registry.JobID(0)
		for _, r := range rivals {
			taken := len(lists.Where(plane, func(port topology.PortRef) bool { return slices.Contains(r.ports, port.Name()) }))
			if spare -= max(taken, due(r.cpus)); taken < due(r.cpus) {
				waiting = r.job
			}
		}
		for _, port := range plane[max(spare, due(cpus)):] {
			if to := cmp.Or(append(holders[port.Name()], waiting)...); to != 0 {
				left[port.Name()] = to
			}
		}
	}
	return left
}

// keptWhenAlone returns how many of a plane's ports the node's only job may use. A running
// step cannot be moved, so a job that leaves room for another like it leaves ports as well.
func keptWhenAlone(node *topology.Node, ports int, on cpuset.Set, cpus int) int {
	// Slurm may count cores or threads. Unless the step runs on all the job's CPUs, the larger reading holds.
	cores := cpus
	if on.Len() >= cpus {
		cores = node.CoresIn(on)
	}
	if 2*cores > len(node.Cores) {
		return ports
	}
	due := (ports*cores + len(node.Cores) - 1) / len(node.Cores)
	sockets := len(lists.Where(node.Sockets, on.Intersects))
	// UCX would have used two ports unasked.
	return min(ports, max(due, sockets, min(2, ports/2)))
}

// sortByWorth puts the least claimed ports first, then the nearest. The rest go round the
// sockets, the NUMA nodes and then the cards, so that a few of them serve a job that is on several.
func sortByWorth(node *topology.Node, ports []topology.PortRef, from cpuset.Set, holders map[string][]registry.JobID) {
	type turn struct {
		place          string
		onCard, onNUMA float64
	}
	worth, onCard, turns := map[*topology.Port][]float64{}, map[int]float64{}, map[turn]float64{}
	homes := node.NUMAOf(from)
	for _, port := range ports {
		distance := math.Inf(1)
		for _, id := range homes {
			distance = min(distance, node.DistanceTo(node.NUMAIndex(id), port.Card.Attachment).OrFarthest())
		}
		numa := turn{place: fmt.Sprint("NUMA", port.Card.NUMA), onCard: onCard[port.CardIndex]}
		socket := turn{fmt.Sprint("socket", node.SocketsOf(port.Card.Attachment)), numa.onCard, turns[numa]}
		worth[port.Port] = []float64{float64(len(holders[port.Name()])), distance, numa.onCard, turns[numa], turns[socket]}
		onCard[port.CardIndex]++
		turns[numa]++
		turns[socket]++
	}
	slices.SortStableFunc(ports, func(a, b topology.PortRef) int { return slices.Compare(worth[a.Port], worth[b.Port]) })
}
