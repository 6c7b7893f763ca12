package doctor

import (
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// The defaults of Open MPI 4.1 and 1.x, which differ in the first queue.
const (
	largerQueues  = ":S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64"
	sharedQueues  = "S,128,256,192,128" + largerQueues
	perPeerQueues = "P,128,256,192,128" + largerQueues
)

// Queues is a value of btl_openib_receive_queues.
type Queues []Queue

// Queue is one receive queue.
type Queue struct {
	Kind    QueueKind
	Size    report.Bytes
	Buffers int
	text    string
}

// QueueKind says who shares a queue.
type QueueKind string

// The kinds of queue.
const (
	// PerPeer has buffers and a queue pair for each peer.
	PerPeer QueueKind = "P"
	// Shared has one set of buffers, and a queue pair for each peer.
	Shared QueueKind = "S"
	// XRC has one set of buffers, and a queue pair for each other host.
	XRC QueueKind = "X"
)

// ParseQueues reads a value such as P,128,256,192,128:S,65536,256.
func ParseQueues(text string) (Queues, error) {
	var queues Queues
	for item := range strings.SplitSeq(text, ":") {
		fields := append(strings.Split(item, ","), "", "")
		kind := QueueKind(fields[0])
		size, errSize := strconv.ParseUint(fields[1], 10, 31)
		buffers, errBuffers := strconv.ParseUint(fields[2], 10, 31)
		if errSize != nil || errBuffers != nil || kind != PerPeer && kind != Shared && kind != XRC {
			return nil, fault.Invalid.Errorf("%.40q is not a receive queue; write P, S or X, a size and a count, as in S,65536,256", item)
		}
		queues = append(queues, Queue{kind, report.Bytes(size), int(buffers), item})
	}
	return queues, nil
}

func (q Queues) String() string {
	items := make([]string, len(q))
	for i, queue := range q {
		items[i] = queue.text
	}
	return strings.Join(items, ":")
}
