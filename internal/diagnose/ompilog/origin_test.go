package ompilog

import "testing"

func TestOrigins(t *testing.T) {
	for before, want := range map[string]origin{
		"[n1:70] ":                      {"n1", 70, noRank},
		"[n1:70] [rank=3] ":             {"n1", 70, 3},
		"[1,3]<stderr>:[n1:70] ":        {"n1", 70, 3},
		" 3: [n1:70] ":                  {"n1", 70, 3},
		"step 3: [n1:70] ":              {"n1", 70, noRank},
		"[n1][[56,1],3][btl.c:9:init] ": {"n1", 0, 3},
	} {
		if got := originOf(before); got != want {
			t.Errorf("%q: got %v, want %v", before, got, want)
		}
	}
}
