package doctor

import (
	"testing"
)

func FuzzParseQueues(f *testing.F) {
	f.Add("P,128,256,192,128:S,65536,256:X,4096,1024")
	f.Fuzz(func(t *testing.T, text string) {
		if queues, err := ParseQueues(text); err == nil && queues.String() != text {
			t.Errorf("%q reads back as %q", text, queues)
		}
	})
}
