package verify

import (
	"encoding/json"
	"io"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// JSON writes the report with every host's ports and interfaces.
func (r *Report) JSON(w io.Writer) error {
	out := struct {
		Verdict  Verdict `json:"verdict"`
		Followed *bool   `json:"followed"`
		*Report
		Speedup *float64 `json:"speedup"`
	}{Verdict: r.Verdict(), Report: r, Speedup: r.speedup()}
	// The last finding is the least grave, and is a success only if nothing speaks against it.
	if last := r.Findings[len(r.Findings)-1].Verdict; out.Verdict.Blames() || last == Followed || last == SharedMemory {
		out.Followed = new(!out.Verdict.Blames())
	}
	return report.JSON(w, out)
}

// bytesJSON is a Traffic whose counts may be null.
type bytesJSON struct {
	Sent     *uint64 `json:"sent_bytes"`
	Received *uint64 `json:"received_bytes"`
}

func (t Traffic) unless(doubt Doubt) bytesJSON {
	if doubt.hidesCount() {
		return bytesJSON{}
	}
	return bytesJSON{&t.Sent, &t.Received}
}

// MarshalJSON adds the bytes to the tagged fields.
func (p Port) MarshalJSON() ([]byte, error) {
	type tagged Port
	return json.Marshal(struct {
		tagged
		bytesJSON
	}{tagged(p), p.unless(p.Doubt)})
}

// MarshalJSON adds the bytes to the tagged fields.
func (n Interface) MarshalJSON() ([]byte, error) {
	type tagged Interface
	return json.Marshal(struct {
		tagged
		bytesJSON
	}{tagged(n), n.unless(n.Doubt)})
}
