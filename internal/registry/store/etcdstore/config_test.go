package etcdstore

import (
	"slices"
	"strings"
	"testing"
)

func FuzzURL(f *testing.F) {
	f.Add("etcd://localhost:2379,[::1]:2379/name/")
	f.Fuzz(func(t *testing.T, url string) {
		members, prefix, err := Config{URL: url}.parse()
		if err == nil && (strings.Count(prefix, "/") != 2 || slices.ContainsFunc(members, remote)) {
			t.Errorf("%q gives %q under %q, without TLS", url, members, prefix)
		}
	})
}
