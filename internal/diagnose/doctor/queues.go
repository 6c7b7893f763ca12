package doctor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The defaults of Open MPI 4.1 and 1.x, which differ in the first queue.
const (
	largerQueues  = ":S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64"
	sharedQueues  = "S,128,256,192,128" + largerQueues
	perPeerQueues = "P,128,256,192,128" + largerQueues
)

// Queues is a value of btl_openib_receive_queues, such as P,128,256,192,128:S,65536,256.
type Queues string

// ParseQueues checks such a value.
func ParseQueues(text string) (Queues, error) {
	_, _, err := Queues(text).cost(queueJob{})
	return Queues(text), err
}

// queueJob is a job with a rank on each core and one port for each rank, in which all ranks talk to all.
type queueJob struct{ ranksOnCard, peers, peerHosts int }

// cost returns what the queues take on the busiest card. A queue has one set of buffers and a queue pair for each peer,
// except that P has buffers for each peer too, and X a queue pair for each other host.
func (q Queues) cost(job queueJob) (buffers report.Bytes, pairs int, err error) {
	for queue := range strings.SplitSeq(string(q), ":") {
		fields := append(strings.Split(queue, ","), "", "")
		each, known := map[string]struct{ sets, pairs int }{"P": {job.peers, job.peers}, "S": {1, job.peers}, "X": {1, job.peerHosts}}[fields[0]]
		size, errSize := strconv.ParseUint(fields[1], 10, 31)
		count, errCount := strconv.ParseUint(fields[2], 10, 31)
		if !known || errSize != nil || errCount != nil {
			return 0, 0, fault.Invalid.Errorf("%.40q is not a receive queue; write P, S or X, a size and a count, as in S,65536,256", queue)
		}
		buffers += report.Bytes(job.ranksOnCard*each.sets) * report.Bytes(count*size)
		pairs += job.ranksOnCard * each.pairs
	}
	return buffers, pairs, nil
}

const (
	// maxQueuePairs is the size of mlx4_core's table of queue pairs, unless log_num_qp sets another.
	maxQueuePairs = 1 << 18
	// sparePairs is left for the driver, IPoIB and file systems.
	sparePairs = maxQueuePairs / 8
	// bufferShare is the part of the RAM, or of the registrable memory, that receive buffers may take.
	bufferShare = 0.25
)

// receiveQueues works out what openib's receive queues cost a job of a given size.
// It only warns, as the fault is the job's and not the node's.
func receiveQueues(s *Subject, node *topology.Node) Finding {
	cards, local := len(byCard(inUse(node))), max(1, len(node.Cores))
	job := queueJob{(local + cards - 1) / max(1, cards), s.Ranks - local, (s.Ranks - 1) / local}
	queues := cmp.Or(s.ReceiveQueues, s.MPI.receiveQueues())
	buffers, pairs, err := queues.cost(job)
	switch {
	case s.Ranks == 0:
		return Skipped.because("The cost depends on the job's size; give it with --np.")
	case s.ReceiveQueues == "" && s.MPI.lacksOpenib():
		return Skipped.because("%s has no openib BTL.", s.MPI.title())
	case err != nil:
		return Warn.because("Open MPI will refuse its btl_openib_receive_queues: %v.", err).fixedBy("Correct or remove the setting.")
	case cards == 0:
		return Skipped.because("No port is in use.")
	case s.Ranks <= local:
		return OK.because("%d ranks fit on one host, where they talk through shared memory.", s.Ranks)
	}
	var budget report.Bytes
	if s.System != nil {
		budget = bufferShare * report.Bytes(s.System.RAM) / report.Bytes(cards)
		if table, _ := s.System.translationTable(); table != nil { // registered-memory reports the error
			budget = min(budget, bufferShare*table.covers())
		}
	}
	fits := func(buffers report.Bytes, pairs int) bool {
		return pairs <= maxQueuePairs-sparePairs && (budget == 0 || buffers <= budget)
	}
	facts := fmt.Sprintf("If all %d ranks talk to each other, the queues %s take %s of buffers and %d queue pairs on a card with %s.",
		s.Ranks, queues, buffers, pairs, phrase.Count(job.ranksOnCard, "rank"))
	room := fmt.Sprintf("A job should leave an eighth of the %d queue pairs that mlx4 has by default", maxQueuePairs)
	if budget > 0 {
		room += fmt.Sprintf(", and take at most %s, a quarter of the card's share of memory.", budget)
	} else {
		room += "; the source does not give the RAM."
	}
	switch {
	case fits(buffers, pairs) && budget == 0:
		return Skipped.because("%s %s", facts, room)
	case fits(buffers, pairs):
		return OK.because("%s %s", facts, room)
	}
	finding := Warn.because("%s %s", facts, room)
	for _, leaner := range []Queues{sharedQueues, "S,128,256,192,128:S,12288,256,192,64:S,65536,256,192,64", "S,2048,512,384,64:S,65536,128,96,32", "S,65536,256,192,64", "S,65536,64,48,16"} {
		if buffers, pairs, _ := leaner.cost(job); fits(buffers, pairs) {
			return finding.fixedBy("These queues take %s and %d queue pairs; add to mpirun:%s", buffers, pairs, verbatim("--mca btl_openib_receive_queues "+string(leaner)))
		}
	}
	return finding.fixedBy("No setting of openib fits. Use UCX (--mca pml ucx), whose datagram and DC transports need no queue pair for each peer, or run fewer ranks on a host.")
}
