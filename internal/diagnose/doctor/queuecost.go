package doctor

import (
	"fmt"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// maxQueuePairs is the size of mlx4_core's table of queue pairs, unless log_num_qp sets another.
	maxQueuePairs = 1 << 18
	// sparePairs is left for the driver, IPoIB and file systems.
	sparePairs = maxQueuePairs / 8
	// bufferShare is the part of the RAM, or of the registrable memory, that receive buffers may take.
	bufferShare = 0.25
)

// queueJob is a job with a rank on each core and one port for each rank, in which all ranks talk to all.
type queueJob struct {
	ranksOnCard, cards, peers, peerHosts int
}

// cost returns what the queues take on the busiest card.
func (q Queues) cost(job queueJob) (buffers report.Bytes, pairs int) {
	for _, queue := range q {
		sets, connections := 1, job.peers
		switch queue.Kind {
		case PerPeer:
			sets = job.peers
		case XRC:
			connections = job.peerHosts
		case Shared:
		}
		buffers += report.Bytes(job.ranksOnCard*sets) * report.Bytes(queue.Buffers) * queue.Size
		pairs += job.ranksOnCard * connections
	}
	return buffers, pairs
}

// receiveQueues works out what openib's receive queues cost a job of a given size.
// It only warns, as the fault is the job's and not the node's.
func receiveQueues(s *Subject) Finding {
	switch {
	case len(s.withCards()) == 0:
		return s.noDevice()
	case s.Ranks == 0:
		return Skipped.because("The cost depends on the job's size; give it with --np.")
	case s.ReceiveQueues == nil && s.MPI.lacksOpenib():
		return Skipped.because("%s has no openib BTL.", s.MPI.title())
	}
	queues := s.ReceiveQueues
	if queues == nil {
		var err error
		if queues, err = ParseQueues(s.MPI.receiveQueues()); err != nil {
			return Warn.because("Open MPI will refuse its btl_openib_receive_queues: %v.", err).fixedBy("Correct or remove the setting.")
		}
	}
	return s.eachNode(func(node *topology.Node) Finding {
		cards, local := len(byCard(inUse(node))), max(1, len(node.Cores))
		switch {
		case cards == 0:
			return noPortInUse()
		case s.Ranks <= local:
			return OK.because("%d ranks fit on one host, where they talk through shared memory.", s.Ranks)
		}
		return s.judgeQueues(queues, queueJob{(local + cards - 1) / cards, cards, s.Ranks - local, (s.Ranks - 1) / local})
	})
}

func (s *Subject) judgeQueues(queues Queues, job queueJob) Finding {
	var budget report.Bytes
	if s.System != nil {
		budget = bufferShare * report.Bytes(s.System.RAM) / report.Bytes(job.cards)
		if table, _ := s.System.translationTable(); table != nil { // registered-memory reports the error
			budget = min(budget, bufferShare*table.covers())
		}
	}
	fits := func(q Queues) bool {
		buffers, pairs := q.cost(job)
		return pairs <= maxQueuePairs-sparePairs && (budget == 0 || buffers <= budget)
	}
	buffers, pairs := queues.cost(job)
	facts := fmt.Sprintf("If all %d ranks talk to each other, the queues %s take %s of buffers and %d queue pairs on a card with %s.",
		s.Ranks, queues, buffers, pairs, phrase.Count(job.ranksOnCard, "rank"))
	room := fmt.Sprintf("A job should leave an eighth of the %d queue pairs that mlx4 has by default", maxQueuePairs)
	if budget > 0 {
		room += fmt.Sprintf(", and take at most %s, a quarter of the card's share of memory.", budget)
	} else {
		room += "; the source does not give the RAM."
	}
	switch {
	case fits(queues) && budget == 0:
		return Skipped.because("%s %s", facts, room)
	case fits(queues):
		return OK.because("%s %s", facts, room)
	}
	finding := Warn.because("%s %s", facts, room)
	for _, text := range []string{sharedQueues, "S,128,256,192,128:S,12288,256,192,64:S,65536,256,192,64", "S,2048,512,384,64:S,65536,128,96,32", "S,65536,256,192,64", "S,65536,64,48,16"} {
		if leaner, err := ParseQueues(text); err == nil && fits(leaner) {
			buffers, pairs = leaner.cost(job)
			return finding.fixedBy("These queues take %s and %d queue pairs; add to mpirun:%s", buffers, pairs, verbatim("--mca btl_openib_receive_queues "+text))
		}
	}
	return finding.fixedBy("No setting of openib fits. Use UCX (--mca pml ucx), whose datagram and DC transports need no queue pair for each peer, or run fewer ranks on a host.")
}
