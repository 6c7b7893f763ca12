package topology

import (
	"slices"
	"testing"
)

func TestWithoutDomain(t *testing.T) {
	for host, want := range map[string]string{"n1": "n1", "n1.example.org": "n1", "17.example.org": "17", "10.0.0.1": "10.0.0.1", "": ""} {
		if got := WithoutDomain(host); got != want {
			t.Errorf("%q became %q, want %q", host, got, want)
		}
	}
}

func TestAHostIsFoundByAnyOfItsNames(t *testing.T) {
	var index HostIndex[string]
	for _, name := range []string{"n1", "n2.a.org", "N3.a.org", "n3.b.org", "10.0.0.1", "gone.a.org"} {
		index.Add(name, name)
	}
	index.Remove("gone.a.org", "gone.a.org")
	for name, want := range map[string][]string{
		"N1": {"n1"}, "n1.example.org.": {"n1"}, "n10": nil, "n2": {"n2.a.org"}, "n2.b.org": nil,
		"n3": {"N3.a.org", "n3.b.org"}, "n3.A.org": {"N3.a.org"}, "10": nil, "10.0.0.2": nil, "10.0.0.1": {"10.0.0.1"}, "gone": nil,
	} {
		if got := index.Find(name); !slices.Equal(got, want) {
			t.Errorf("%s found %v, want %v", name, got, want)
		}
		for _, known := range []string{"n1", "n2.a.org", "N3.a.org", "n3.b.org", "10.0.0.1"} {
			if got := SameHost(name, known); got != slices.Contains(want, known) {
				t.Errorf("SameHost(%s, %s) is %v", name, known, got)
			}
		}
	}
}
