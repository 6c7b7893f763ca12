//go:build linux

package manual

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/cli"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestEveryReferenceBelongsToACommandAndQuotesRealOnes(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Root(), "internal/cli/cmdline/reference/*"))
	if len(paths) == 0 {
		t.Fatal("there are no references")
	}
	for _, path := range paths {
		name, text := strings.TrimSuffix(filepath.Base(path), ".txt"), string(read(t, path))
		cmd, _, err := find(strings.Split(name, "-"))
		if cmd == nil || err != nil || cmdline.Reference(cmd) != text {
			t.Errorf("no command's help shows %s", name)
		}
		for _, quoted := range regexp.MustCompile(`'(railyardd?\s[^']*)'`).FindAllStringSubmatch(text, -1) {
			if err := checkNames(strings.Fields(quoted[1])); err != nil {
				t.Errorf("%s: %s: %v", name, quoted[0], err)
			}
		}
	}
}

func TestHelpNamesEveryJSONFieldAndCheck(t *testing.T) {
	testenv.UseOwnFiles()
	output := func(args ...string) string {
		var stdout, stderr bytes.Buffer
		if cli.Run(t.Context(), args, nil, &stdout, &stderr) != 0 {
			t.Fatalf("%v: %s", args, &stderr)
		}
		return stdout.String()
	}
	named := regexp.MustCompile(`"id": "([a-z-]+)"|"([a-z_]+)":`)
	for _, args := range [][]string{
		{"show"}, {"plan", "--compare", "-H", "n1"}, {"explain", "-H", "n1"}, {"doctor"},
	} {
		help := regexp.MustCompile(`[\w-]+`).FindAllString(output(args[0], "--help"), -1)
		report := output(append(args, "--format", "json", "--topology", testenv.Example("eight-rail-gpu.xml"))...)
		for _, match := range named.FindAllStringSubmatch(report, -1) {
			if name := match[1] + match[2]; !slices.Contains(help, name) {
				t.Errorf("'railyard %s --help' does not name %s", args[0], name)
				break
			}
		}
	}
}
