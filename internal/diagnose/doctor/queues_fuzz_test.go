package doctor

import (
	"testing"
)

func FuzzParseQueues(f *testing.F) {
	f.Add("P,128,256,192,128:S,65536,256:X,4096,1024")
	f.Fuzz(func(t *testing.T, text string) {
		queues, invalid := ParseQueues(text)
		if buffers, pairs, err := queues.cost(queueJob{8, 1000, 10}); (err == nil) != (invalid == nil) || err == nil && (buffers < 0 || pairs < 80) {
			t.Errorf("%q costs %v and %d pairs: %v", text, buffers, pairs, err)
		}
	})
}
