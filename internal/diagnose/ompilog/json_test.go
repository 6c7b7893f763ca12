package ompilog

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStreamedJSONIsTheWholeExplanation(t *testing.T) {
	e, err := explainText(t, failedLookupLog(true), bySocket(4), fourSockets(0, 1))
	if err != nil {
		t.Fatal(err)
	}
	var streamed bytes.Buffer
	if err := e.WriteJSON(&streamed); err != nil {
		t.Fatal(err)
	}
	whole, _ := json.Marshal(e)
	var want, got map[string]any
	if json.Unmarshal(whole, &want) != nil || json.Unmarshal(streamed.Bytes(), &got) != nil || len(e.Ranks) != 4 {
		t.Fatal(streamed.String())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
